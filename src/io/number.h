/* number.h: reads decimal numbers, whatever the locale. */
#ifndef ND_NUMBER_H
#define ND_NUMBER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char decimal;
    char thousands; /* or 0; it must set off groups of exactly three digits */
} nd_number_format;

/* True where the whole text is one number, correctly rounded. Accepts Inf and Fortran's 1.5D+03, but not
 * NaN or hexadecimal. */
bool nd_parse_number(const char *text, size_t length, nd_number_format format, double *number);

#endif
