/* turns.h: a loop with branches, as inferred from a tape. Only the merging of branches uses this.
 *
 * A turn runs from one comparison at a place in the user's code to the next one there. So it holds the arm that a row
 * took, the rest of that row, and the start of the next. Turns with the same outcomes and operations share a path. */
#ifndef ND_TURNS_H
#define ND_TURNS_H

#include "base/scratch.h"
#include "trace/tape.h"

/* Every turn comes to run every path, so beyond these a loop keeps its guards. */
enum { ND_MOST_PATHS = 16, ND_LONGEST_PATH = 1000, ND_MOST_VARIABLES = 64, ND_LONGEST_LAG = 400 };
enum { ND_OPERANDS = 3 };

typedef enum {
    ND_UNREAD,
    ND_FROM_TURN,    /* the entry at position `index` of the same turn */
    ND_FROM_FIXED,   /* `ref`, in every turn */
    ND_FROM_COLUMN,  /* column `index` of the row's data, which every path reads */
    ND_FROM_VARIABLE /* variable `index`, as it stood `lag` turns before */
} nd_source;

/* An arm that clamps a value to a plain number leaves Lua to combine that with the row's data, as in 5 + rain[i]. */
typedef struct {
    nd_ref number; /* 0 where nothing was folded */
    int code, side_of_data;
} nd_folding;

/* Where an operand of a path comes from. */
typedef struct {
    nd_source source;
    int index, lag;
    nd_ref ref;
    bool varies;        /* a fixed read has proved not to be, and is yet to be given its column */
    nd_folding folding; /* of a column */
} nd_read;

typedef struct {
    int length, guards;
    int *turns, turn_count;
    /* ND_OPERANDS for each position. One more position reads the turn's entry of the list. */
    nd_read *reads;
    int *outer, outer_count;        /* the reads of what the turn has not computed */
    int defines[ND_MOST_VARIABLES]; /* the position that sets each variable, or -1 */
    int *column_reads;              /* a read of each column */
} nd_path;

typedef struct {
    nd_ref start;  /* its first comparison */
    int32_t guard; /* and that one's guard */
    nd_path *path; /* NULL for an odd turn, such as the last, which runs on into the code after the loop */
} nd_turn;

typedef struct {
    nd_tape *tape;
    nd_scratch scratch;
    nd_turn *turns; /* and one more, which starts where the tape ends */
    int turn_count;
    nd_path paths[ND_MOST_PATHS]; /* the commonest first */
    int path_count;
    nd_ref *list; /* or NULL: a list with an entry for each turn */
    int columns, variables;
    int reach;    /* the longest lag */
    nd_ref *held; /* see nd_held */
} nd_branching;

/* The stages, in order. Each is false where the tape does not fit, or memory runs out. */
bool nd_cut_turns(nd_branching *loop, size_t first_guard, nd_ref *list, size_t length);
bool nd_find_variables(nd_branching *loop);
bool nd_find_columns(nd_branching *loop);

/* A column's entry in a turn that has read it; 0 if that cannot be recovered. */
nd_ref nd_column_entry(const nd_branching *loop, const nd_path *path, int turn, int column);
/* The turn that holds an entry, or -1 before the loop. It is quickest for the turn before `near`. */
int nd_turn_of(const nd_branching *loop, nd_ref ref, int near);
/* The number of operations with which two turns end alike. */
int nd_common_ending(const nd_branching *loop, int a, int b);

/* Whether it is an entry that computes something, and no constant or element. */
static inline bool nd_is_computed(const nd_tape *tape, nd_ref ref)
{
    return ref > 0 && tape->entries[ref].code != ND_ELEMENT;
}

static inline bool nd_same_operand(const nd_tape *tape, nd_ref a, nd_ref b)
{
    if (a == b || a == 0 || b == 0 || (a < 0) != (b < 0))
        return a == b;
    if (a < 0)
        return tape->constants[-a] == tape->constants[-b];
    const nd_tape_entry *x = &tape->entries[a], *y = &tape->entries[b];
    return x->code == ND_ELEMENT && y->code == ND_ELEMENT && x->in[0] == y->in[0] && x->in[1] == y->in[1];
}

/* The entries of one turn that took the path. */
static inline const nd_tape_entry *nd_example_of(const nd_branching *loop, const nd_path *path)
{
    return &loop->tape->entries[loop->turns[path->turns[0]].start];
}

/* What a turn has at one of a path's reads. */
static inline nd_ref nd_operand_at(const nd_branching *loop, const nd_path *path, int turn, int read)
{
    if (read == ND_OPERANDS * path->length)
        return loop->list[turn];
    return loop->tape->entries[loop->turns[turn].start + read / ND_OPERANDS].in[read % ND_OPERANDS];
}

/* What each variable held at the end of a turn, from turn -reach on; 0 where no read shows it. */
static inline nd_ref *nd_held(const nd_branching *loop, int turn)
{
    return loop->held + (size_t)(turn + loop->reach) * (size_t)loop->variables;
}

#endif
