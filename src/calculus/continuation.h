/* continuation.h: follows a root or a minimum, by Newton's method, when its function has changed. */
#ifndef ND_CONTINUATION_H
#define ND_CONTINUATION_H

#include <stdbool.h>
#include <stddef.h>

#include "calculus/fault.h"

typedef struct {
    size_t n;
    bool is_minimum;
    const double *x;
    const double *lower, *upper; /* which it must stay strictly between, unless it is held */
    /* 0 where free. Otherwise it is held, and its slope must have this sign; NaN for any. */
    const double *held;
    const double *sizes; /* typical ones, above 0 */
} nd_known_root;

/* The equations or the gradient, and their n by n slopes, which last until the next call. False to give up. */
typedef bool nd_equations(void *context, const double *x, const double **values, const double **slopes);

/* A fault only says that the answer cannot be followed so far: it is not regular there, or other bounds hold it. */
nd_fault nd_continue_root(const nd_known_root *known, nd_equations *equations, void *context, double *x);

#endif
