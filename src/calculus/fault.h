/* fault.h: why an integral, a root or an ODE has no answer. */
#ifndef ND_FAULT_H
#define ND_FAULT_H

// clang-format off
#define ND_FAULTS(X) \
    X(NONE,           "none") \
    X(GAVE_UP,        "gave_up")        /* no fault of the problem: a callback failed, memory ran out, or halt.h */ \
    X(UNDEFINED,      "undefined")      /* the function is not finite */ \
    X(TOO_MUCH_WORK,  "too_much_work")  /* the limit of steps or panels */ \
    X(SINGULAR,       "singular")       /* steps or panels have shrunk to nothing, or a sign changes by a jump */ \
    X(DIVERGENT,      "divergent") \
    X(NO_SIGN_CHANGE, "no_sign_change") \
    X(CHATTER,        "chatter")        /* a switch in the rates flips back and forth */ \
    X(UNKNOWN_BRANCH, "unknown_branch") /* of recorded rates */
// clang-format on

typedef enum {
#define ND_ENUMERATE(NAME, text) ND_FAULT_##NAME,
    ND_FAULTS(ND_ENUMERATE)
#undef ND_ENUMERATE
} nd_fault;

#endif
