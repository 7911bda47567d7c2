/* tape.h: the record of operations on single numbers. It is cheap to write, and becomes part of a graph on demand.
 * On the way, the repeated body of a loop over rows is rolled up into operations on columns. */
#ifndef ND_TAPE_H
#define ND_TAPE_H

#include "ops/ops.h"

/* Positive for an entry, negative for a constant, 0 for nothing. */
typedef int32_t nd_ref;

enum { ND_MOST_TAPE_ENTRIES = 1 << 25 };
/* The code of an entry that reads element in[1] of the graph's node in[0]. */
enum { ND_ELEMENT = ND_ELEMENTWISE_COUNT };
/* The code of an entry that has been written anew as in[0], or as nothing. No live entry reads it. */
enum { ND_MOVED = ND_ELEMENT + 1 };

typedef struct {
    nd_ref in[3];
    uint8_t code;
    uint8_t uses;     /* stops counting at its greatest value */
    uint16_t addends; /* the length of the chain of additions that ends here */
    uint32_t pattern; /* a hash of the expression, blind to its constants and elements */
    nd_id node;       /* -1 until lowered */
} nd_tape_entry;

/* A comparison that must come out as it did. */
typedef struct {
    nd_ref comparison;
    uint32_t site; /* the same for one place in the user's code; 0 for none */
    bool held;
} nd_guard;

typedef struct {
    nd_graph *graph; /* which also carries the `failed` flag */
    nd_tape_entry *entries;
    size_t count, capacity;
    double *constants;
    size_t constant_count, constant_capacity;
    nd_guard *guards;
    size_t guard_count, guard_capacity;
    size_t settled_guards;  /* those that stay, since what they decided has been lowered */
    bool may_merge, merged; /* branches, as branches.h describes */
    bool lost_arm;          /* merging dropped a value that was read after all, so the tape is of no use */

    struct nd_rolled *rolled; /* a hash table of the lists that have become columns */
    size_t rolled_count, rolled_size;
    size_t rolled_entries;
    size_t surveyed;  /* the entries that have been searched for recursions */
    size_t regrouped; /* terms of sums that were put in another order, which changes their rounding */
    int depth;
    nd_scratch scratch; /* for whoever writes the tape */
} nd_tape;

void nd_tape_init(nd_tape *tape, nd_graph *graph);
void nd_tape_free(nd_tape *tape);

nd_ref nd_tape_constant(nd_tape *tape, double number);
nd_ref nd_tape_map(nd_tape *tape, int code, const nd_ref in[3]);
nd_ref nd_tape_element(nd_tape *tape, nd_id node, size_t index);
/* Notes that the recording is only valid while the comparison `code` of a and b gives `outcome`. */
void nd_tape_guard(nd_tape *tape, int code, nd_ref a, nd_ref b, bool outcome, uint32_t site);
/* Where an entry now stands, if it has moved. */
nd_ref nd_tape_current(nd_tape *tape, nd_ref ref);

/* Makes an entry read its value from a node. Call nd_tape_repattern after the last such change. */
void nd_tape_make_element(nd_tape *tape, nd_ref ref, nd_id node, size_t index);
void nd_tape_repattern(nd_tape *tape, nd_ref first);

enum {
    ND_LEAST_GROUP = 16,  /* below this, a column operation costs more than scalar ones */
    ND_DEEPEST_ROLL = 600 /* deeper expressions are not rolled from the top down */
};

/* A column, or one number where they are all the same. */
nd_id nd_lower_rows(nd_tape *tape, const nd_ref *refs, size_t count);
/* A number; a column; and a number that is 0 exactly where every guard holds. */
nd_id nd_lower(nd_tape *tape, nd_ref ref);
nd_id nd_lower_list(nd_tape *tape, const nd_ref *refs, size_t count);
nd_id nd_lower_guards(nd_tape *tape);

#endif
