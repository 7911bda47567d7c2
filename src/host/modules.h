/* modules.h: the Lua half of the library, built into the program by scripts/embed.lua. */
#ifndef ND_MODULES_H
#define ND_MODULES_H

#include <stddef.h>

typedef struct {
    const char *name, *chunk_name;
    const unsigned char *code;
    size_t length;
} nd_module;

/* Ends with a NULL name. */
extern const nd_module nd_modules[];

#endif
