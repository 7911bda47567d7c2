/* halt.h: lets a long loop inside one evaluation, such as an ODE's, heed the interrupt and the deadline of the solve.
 */
#ifndef ND_HALT_H
#define ND_HALT_H

#include <signal.h>
#include <stdbool.h>

typedef struct nd_halt nd_halt;
struct nd_halt {
    const volatile sig_atomic_t *interrupted; /* or NULL */
    double deadline;                          /* on nd_clock */
    bool has_struck;                          /* something was cut short, so its results mean nothing */
    nd_halt *outer;
};

/* These nest, within one thread. Nothing may jump out between them. */
void nd_begin_halt(nd_halt *halt);
void nd_end_halt(const nd_halt *halt);

/* Whether the caller should give up at once. */
bool nd_must_halt(void);

#endif
