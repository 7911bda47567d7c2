/* interrupt.h: while a solve runs, Ctrl-C sets a flag and breaks out of the user's function.
 * A second one within two seconds goes to whoever handled the signal before. */
#ifndef ND_INTERRUPT_H
#define ND_INTERRUPT_H

#include <lua.h>
#include <signal.h>
#include <stdbool.h>

extern volatile sig_atomic_t nd_interrupted;

/* These nest. The flag is cleared when the outermost ends. */
void nd_catch_interrupts(void);
void nd_release_interrupts(void);

/* lua_pcall, which an interrupt ends with an error. */
int nd_interruptible_pcall(lua_State *L, int arguments, int results, int handler);

/* Makes Lua code raise an error once these seconds have passed. False, with nothing done, where a hook is in use. */
bool nd_limit_time(lua_State *L, double seconds);
void nd_lift_time_limit(lua_State *L);

#endif
