#include "branches/branches.h"

#include <stdlib.h>
#include <string.h>

#include "branches/body.h"

enum {
    LEAST_TURNS = 16,    /* a shorter loop is cheap to record again, and shows too little of its arms */
    MOST_SITES = 32,     /* that are tried as the start of a turn, since each costs a pass over the tape */
    SHORT_PRELUDE = 256, /* holds no recursion, so the search for those may skip it with the moved entries */
    /* Any turn that keeps its guards may force a new recording, so merging pays only if few do. */
    TURNS_FOR_EACH_GUARDED = 8
};

typedef struct {
    nd_branching *loop;
    const nd_body *body;
    nd_ref first;    /* the loop's first entry */
    nd_ref *moved;   /* the new place of each entry from there on; 0 where it has none */
    nd_ref *values;  /* of the formulas in this turn; 0 where an operand is missing */
    nd_ref *carried; /* as nd_held, among the new entries */
    nd_ref *list;
    nd_guard *guards;
    size_t guard_count;
    bool lost; /* something reads an entry that has no new place */
} writer;

static bool moves(const writer *w, nd_ref ref)
{
    return ref >= w->first && nd_is_computed(w->loop->tape, ref);
}

static nd_ref new_place(const writer *w, nd_ref ref)
{
    return moves(w, ref) ? w->moved[ref - w->first] : ref;
}

static nd_ref needed_place(writer *w, nd_ref ref)
{
    w->lost |= ref != 0 && new_place(w, ref) == 0;
    return new_place(w, ref);
}

static nd_ref *carried_at(const writer *w, int turn)
{
    return w->carried + (nd_held(w->loop, turn) - w->loop->held);
}

/* An odd turn may have set any variable, in the part of it that follows no path. */
static bool is_left_by_odd_turn(const nd_branching *loop, nd_ref ref, int turn)
{
    return turn >= 0 && !loop->turns[turn].path && ref < loop->turns[turn + 1].start &&
           (ref < 0 || ref >= loop->turns[turn].start);
}

static bool reads_alike(const nd_branching *loop, const nd_path *path, int turn, int at)
{
    const nd_read *read = &path->reads[at];
    if (read->source == ND_UNREAD)
        return true;
    nd_ref ref = nd_operand_at(loop, path, turn, at), start = loop->turns[turn].start;
    switch (read->source) {
    case ND_FROM_TURN: return ref == start + read->index;
    case ND_FROM_FIXED: return nd_same_operand(loop->tape, ref, read->ref);
    case ND_FROM_VARIABLE:
        return nd_same_operand(loop->tape, ref, nd_held(loop, turn - read->lag)[read->index]) ||
               is_left_by_odd_turn(loop, ref, turn - read->lag);
    default: {
        int twin = path->column_reads[read->index];
        return (ref < start || !nd_is_computed(loop->tape, ref)) &&
               (twin >= at || nd_same_operand(loop->tape, ref, nd_operand_at(loop, path, turn, twin)));
    }
    }
}

/* How many entries of an odd turn follow a path; 0 unless that covers its comparisons and its entry of the list. */
static int length_followed(const nd_branching *loop, const nd_path *path, int turn)
{
    const nd_guard *guards = loop->tape->guards;
    const nd_turn *t = &loop->turns[turn], *example = &loop->turns[path->turns[0]];
    int own_guards = t[1].guard - t->guard, length = 0;
    if (own_guards < path->guards)
        return 0;
    nd_ref end = own_guards > path->guards ? guards[t->guard + path->guards].comparison : t[1].start;
    for (bool alike = true; alike && length < path->length && t->start + length < end; length += alike) {
        alike = loop->tape->entries[t->start + length].code == nd_example_of(loop, path)[length].code;
        for (int k = 0; alike && k < ND_OPERANDS; k++)
            alike = reads_alike(loop, path, turn, ND_OPERANDS * length + k);
    }
    for (int g = 0; g < path->guards; g++) {
        const nd_guard *ours = &guards[t->guard + g], *theirs = &guards[example->guard + g];
        int position = ours->comparison - t->start;
        if (ours->held != theirs->held || position != theirs->comparison - example->start || position >= length)
            return 0;
    }
    const nd_read *listed = &path->reads[(size_t)ND_OPERANDS * (size_t)path->length];
    bool fills_list = reads_alike(loop, path, turn, ND_OPERANDS * path->length) &&
                      (listed->source != ND_FROM_TURN || listed->index < length);
    return fills_list ? length : 0;
}

/* The path of a turn, if any, and how far it keeps to it. */
static const nd_path *path_followed(const writer *w, int turn, int *length)
{
    const nd_branching *loop = w->loop;
    if (loop->turns[turn].path) {
        *length = loop->turns[turn].path->length;
        return loop->turns[turn].path;
    }
    /* The last turn may end before its arm shows, as when it clamps a state that is never read again. */
    for (int p = 0; p < loop->path_count; p++) {
        *length = length_followed(loop, &loop->paths[p], turn);
        if (*length > (turn == loop->turn_count - 1 ? 0 : w->body->arm_end[p]))
            return &loop->paths[p];
    }
    return NULL;
}

/* Between two odd turns, only the second one's reads show what the variables hold. */
static void adopt_reads(const writer *w, const nd_path *path, int turn, int length)
{
    for (int k = 0; k < path->outer_count && path->outer[k] < ND_OPERANDS * length; k++) {
        const nd_read *read = &path->reads[path->outer[k]];
        nd_ref ref = nd_operand_at(w->loop, path, turn, path->outer[k]);
        if (read->source != ND_FROM_VARIABLE ||
            nd_same_operand(w->loop->tape, ref, nd_held(w->loop, turn - read->lag)[read->index]))
            continue;
        nd_held(w->loop, turn - read->lag)[read->index] = ref;
        carried_at(w, turn - read->lag)[read->index] = new_place(w, ref);
    }
}

static nd_ref value_of_leaf(const writer *w, const nd_read *leaf, const nd_path *path, int turn, int length)
{
    if (leaf->source == ND_FROM_VARIABLE)
        return carried_at(w, turn - leaf->lag)[leaf->index];
    if (leaf->source == ND_FROM_FIXED)
        return new_place(w, leaf->ref);
    int at = path->column_reads[leaf->index];
    bool was_read = at < ND_OPERANDS * length || at == ND_OPERANDS * path->length;
    return was_read ? new_place(w, nd_column_entry(w->loop, path, turn, leaf->index)) : 0;
}

/* False if the turn has not read all that the other paths need. */
static bool write_body(const writer *w, const nd_path *path, int turn, int length)
{
    const nd_body *body = w->body;
    for (int i = 0; i < body->needed_count; i++) {
        const nd_formula *formula = &body->formulas.all[body->needed[i]];
        nd_ref in[ND_OPERANDS], *value = &w->values[body->needed[i]];
        if (formula->code == ND_LEAF) {
            *value = value_of_leaf(w, &formula->leaf, path, turn, length);
            continue;
        }
        bool complete = true;
        for (int k = 0; k < ND_OPERANDS; k++) {
            in[k] = w->values[formula->in[k]];
            complete &= in[k] != 0 || formula->in[k] == 0;
        }
        *value = complete ? nd_tape_map(w->loop->tape, formula->code, in) : 0;
    }
    bool complete = (!body->strays || w->values[body->strays]) && (!body->list_entry || w->values[body->list_entry]);
    for (int v = 0; v < w->loop->variables; v++)
        complete &= path->defines[v] >= length || w->values[body->variables[v]];
    const int *stands_for = body->stands_for[path - w->loop->paths];
    for (int position = 0; position < length; position++)
        complete &= !stands_for[position] || w->values[stands_for[position]];
    return complete;
}

static void redirect(writer *w, const nd_path *path, int turn, int length)
{
    const nd_branching *loop = w->loop;
    const int *stands_for = w->body->stands_for[path - loop->paths];
    for (int position = 0; position < length; position++)
        w->moved[loop->turns[turn].start - w->first + position] = w->values[stands_for[position]];
    for (int v = 0; v < loop->variables; v++) {
        if (path->defines[v] >= 0)
            continue;
        /* Another arm would have set it, so whoever reads the old value from now on must get the choice. */
        nd_ref old = nd_held(loop, turn - 1)[v], chosen = w->values[w->body->variables[v]];
        carried_at(w, turn)[v] = chosen;
        if (moves(w, old))
            w->moved[old - w->first] = chosen;
    }
    if (w->body->strays)
        w->guards[w->guard_count++] = (nd_guard){.comparison = w->values[w->body->strays], .held = false};
    w->list[turn] = w->values[w->body->list_entry];
}

static void copy_rest(writer *w, int turn, int length, int guards)
{
    nd_tape *tape = w->loop->tape;
    const nd_turn *t = &w->loop->turns[turn];
    for (nd_ref ref = t->start + length; ref < t[1].start && !w->lost; ref++) {
        nd_tape_entry entry = tape->entries[ref];
        if (entry.code == ND_ELEMENT)
            continue;
        for (int k = 0; k < ND_OPERANDS; k++)
            entry.in[k] = needed_place(w, entry.in[k]);
        w->moved[ref - w->first] = nd_tape_map(tape, entry.code, entry.in);
    }
    for (int g = t->guard + guards; g < t[1].guard; g++) {
        nd_guard guard = tape->guards[g];
        guard.comparison = new_place(w, guard.comparison);
        w->guards[w->guard_count++] = guard;
    }
}

static void carry_variables(const writer *w, const nd_path *path, int turn, int length)
{
    nd_ref *held = nd_held(w->loop, turn), *carried = carried_at(w, turn);
    const nd_ref *before = nd_held(w->loop, turn - 1);
    for (int v = 0; v < w->loop->variables; v++) {
        int position = path ? path->defines[v] : -1;
        if (held[v] == 0 && position < length)
            held[v] = position >= 0 ? w->loop->turns[turn].start + position : before[v];
        if (held[v] != before[v])
            carried[v] = new_place(w, held[v]);
        else if (carried[v] == 0)
            carried[v] = carried_at(w, turn - 1)[v];
    }
}

/* False if the turn keeps its guards. */
static bool write_turn(writer *w, int turn)
{
    nd_tape *tape = w->loop->tape;
    size_t count = tape->count;
    int length = 0;
    const nd_path *path = path_followed(w, turn, &length);
    if (path && !w->loop->turns[turn].path)
        adopt_reads(w, path, turn, length);
    bool merged = path && write_body(w, path, turn, length);
    if (merged)
        redirect(w, path, turn, length);
    else
        tape->count = count;
    copy_rest(w, turn, merged ? length : 0, merged ? path->guards : 0);
    if (!merged && w->loop->list)
        w->list[turn] = needed_place(w, w->loop->list[turn]);
    carry_variables(w, path, turn, length);
    return merged;
}

static bool is_listed(const nd_branching *loop, const nd_ref *result)
{
    return loop->list && result >= loop->list && result < loop->list + loop->turn_count;
}

static void commit(const writer *w, nd_ref *results, size_t count)
{
    const nd_branching *loop = w->loop;
    nd_tape *tape = loop->tape;
    for (size_t i = 0; i < count; i++)
        results[i] = is_listed(loop, &results[i]) ? w->list[&results[i] - loop->list] : new_place(w, results[i]);
    for (nd_ref ref = w->first; ref < loop->turns[loop->turn_count].start; ref++)
        if (moves(w, ref))
            tape->entries[ref] = (nd_tape_entry){.in = {w->moved[ref - w->first]}, .code = ND_MOVED, .node = -1};
    memcpy(tape->guards + loop->turns[0].guard, w->guards, w->guard_count * sizeof *w->guards);
    tape->guard_count = (size_t)loop->turns[0].guard + w->guard_count;
    tape->merged = true;
    if ((size_t)w->first < tape->surveyed + SHORT_PRELUDE)
        tape->surveyed = (size_t)loop->turns[loop->turn_count].start;
}

/* Nothing that was on the tape changes until the whole loop has been written. */
static bool rewrite(nd_branching *loop, const nd_body *body, nd_ref *results, size_t count)
{
    nd_tape *tape = loop->tape;
    nd_scratch *scratch = &loop->scratch;
    size_t end = tape->count, turns = (size_t)loop->turn_count, variables = (size_t)loop->variables;
    if (2 * end + turns * (size_t)body->needed_count >= ND_MOST_TAPE_ENTRIES)
        return false;
    writer w = {.loop = loop, .body = body, .first = loop->turns[0].start};
    w.moved = nd_scratch_take(scratch, end - (size_t)w.first, sizeof *w.moved);
    w.values = nd_scratch_take(scratch, body->formulas.count, sizeof *w.values);
    w.carried = nd_scratch_take(scratch, (turns + (size_t)loop->reach) * variables + 1, sizeof *w.carried);
    w.list = nd_scratch_take(scratch, turns, sizeof *w.list);
    w.guards = nd_scratch_take(scratch, tape->guard_count, sizeof *w.guards);
    if (scratch->failed)
        return false;
    memcpy(w.carried, loop->held, (size_t)loop->reach * variables * sizeof *w.carried);
    size_t guarded = 0;
    for (int turn = 0; turn < loop->turn_count && !w.lost && guarded * TURNS_FOR_EACH_GUARDED <= turns; turn++)
        guarded += !write_turn(&w, turn);
    for (size_t i = 0; i < count; i++)
        if (!is_listed(loop, &results[i]))
            needed_place(&w, results[i]);
    if (w.lost || guarded * TURNS_FOR_EACH_GUARDED > turns || tape->graph->failed) {
        tape->count = end;
        return false;
    }
    commit(&w, results, count);
    return true;
}

static bool merge_loop(nd_tape *tape, size_t first_guard, nd_ref *results, size_t count)
{
    nd_branching loop = {.tape = tape};
    nd_body body = {0};
    bool merged = nd_cut_turns(&loop, first_guard, results, count) && nd_find_variables(&loop) &&
                  nd_find_columns(&loop) && nd_merge_paths(&body, &loop, results, count) &&
                  rewrite(&loop, &body, results, count);
    free(body.formulas.all);
    nd_scratch_free(&loop.scratch);
    return merged;
}

/* The guards of one place in the user's code. */
typedef struct {
    uint32_t site;
    size_t count, last;
} site_record;

static site_record survey(const nd_tape *tape, size_t first_guard)
{
    site_record record = {.site = tape->guards[first_guard].site};
    for (size_t g = first_guard; g < tape->guard_count; g++)
        if (tape->guards[g].site == record.site) {
            record.count++;
            record.last = g;
        }
    return record;
}

static void merge_loops(nd_tape *tape, nd_ref *results, size_t count)
{
    uint32_t tried[MOST_SITES] = {0};
    site_record failed = {0};
    for (size_t g = tape->settled_guards, sites = 1; g < tape->guard_count && sites < MOST_SITES;) {
        bool is_new = true;
        for (size_t k = 0; k < sites; k++)
            is_new &= tried[k] != tape->guards[g].site;
        if (!is_new) {
            g++;
            continue;
        }
        site_record record = survey(tape, g);
        tried[sites++] = record.site;
        /* A comparison that only some rows of a loop reach is no start of a turn. */
        if (record.count >= LEAST_TURNS && (g > failed.last || record.count >= failed.count))
            failed = merge_loop(tape, g, results, count) ? (site_record){0} : record;
    }
}

void nd_merge_branches(nd_tape *tape, nd_ref *refs, size_t count)
{
    nd_ref latest = 0;
    for (size_t i = 0; (tape->merged || tape->settled_guards < tape->guard_count) && i < count; i++) {
        refs[i] = nd_tape_current(tape, refs[i]);
        latest = refs[i] > latest ? refs[i] : latest;
    }
    if (tape->settled_guards == tape->guard_count || latest < tape->guards[tape->settled_guards].comparison)
        return;
    if (tape->may_merge && !tape->graph->failed && tape->guard_count - tape->settled_guards >= LEAST_TURNS)
        merge_loops(tape, refs, count);
    tape->settled_guards = tape->guard_count;
}

bool nd_spans_branches(const nd_tape *tape, const nd_ref *refs, size_t count)
{
    if (count < LEAST_TURNS || tape->guard_count - tape->settled_guards < LEAST_TURNS)
        return false;
    nd_ref early = tape->guards[tape->settled_guards].comparison;
    nd_ref late = tape->guards[tape->guard_count - LEAST_TURNS / 2].comparison;
    for (size_t i = 0; i < count; i++)
        if (refs[i] > early && refs[i] < late)
            return true;
    return false;
}
