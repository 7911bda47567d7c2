/* status.h: why a method stopped, and what the verdict made of it. */
#ifndef ND_STATUS_H
#define ND_STATUS_H

// clang-format off
#define ND_STATUSES(X) \
    X(RUNNING, "running") \
    X(FINISHED, "finished") /* a method can do no more, which is all that it may say */ \
    X(MAX_ITERATIONS, "max_iterations") \
    X(MAX_EVALUATIONS, "max_evaluations") \
    X(MAX_TIME, "max_time") \
    X(STOPPED, "stopped") \
    X(INTERRUPTED, "interrupted") \
    X(DIVERGED, "diverged") \
    X(NOT_FINITE, "not_finite") \
    X(SINGULAR, "singular") \
    X(CYCLE, "cycle") \
    X(FUNCTION_FAILED, "failed") \
    X(NO_MEMORY, "no_memory") \
    /* The verdicts. */ \
    X(CONVERGED, "converged") \
    X(SLOPING, "sloping") /* only within the verdict, which reports it as stalled */ \
    X(SADDLE, "saddle") \
    X(FLAT, "flat") \
    X(NO_FINITE_OPTIMUM, "no_finite_optimum") \
    X(IMPRECISE, "imprecise") \
    X(STALLED, "stalled") \
    X(NO_ROOT, "no_root") \
    X(POLE, "pole") \
    X(ZERO_DERIVATIVE, "zero_derivative")
// clang-format on

typedef enum {
#define ND_ENUMERATE(NAME, text) ND_##NAME,
    ND_STATUSES(ND_ENUMERATE)
#undef ND_ENUMERATE
} nd_status;

static inline const char *nd_status_name(nd_status status)
{
#define ND_NAME_OF(NAME, text) text,
    static const char *const names[] = {ND_STATUSES(ND_NAME_OF)};
#undef ND_NAME_OF
    return names[status];
}

#endif
