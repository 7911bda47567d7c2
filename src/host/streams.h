/* streams.h: the program's standard streams, whose failures Lua's print and io.write do not raise. */
#ifndef ND_STREAMS_H
#define ND_STREAMS_H

#include <lua.h>

/* From now on, output that could not be written turns an exit status of 0 into 1, with a message.
 * A standard stream that is closed stays unusable, and no file takes its place. */
void nd_guard_streams(void);
/* Writes out every open file. Call it before lua_close, which closes them and ignores their errors. */
void nd_flush_streams(void);
/* Lets `warn` write to stderr, once "@on" has turned it on. */
void nd_show_warnings(lua_State *L);

#endif
