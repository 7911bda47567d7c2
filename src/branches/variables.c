/* The variables that a loop carries from turn to turn. Positions of paths set the same variable if one read sees both.
 * The guess is then tested on every turn: each read must see the variable's latest value, at a lag of its own. */
#include "branches/turns.h"

/* A position of a path, as a member of a union-find structure. */
typedef struct {
    int parent;
    int variable; /* from 1, at a root; 0 where none yet */
    bool is_read;
    bool lasts; /* it was read after turns that left it alone */
} setter;

static int setter_at(const nd_branching *loop, const nd_path *path, int position)
{
    int before = 0;
    for (const nd_path *other = loop->paths; other < path; other++)
        before += other->length;
    return before + position;
}

static int root_of(setter *setters, int member)
{
    while (setters[member].parent != member)
        member = setters[member].parent = setters[setters[member].parent].parent;
    return member;
}

/* Leaves in a variable's read, as its index, one of the setters that it sees. */
static void note_read(const nd_branching *loop, setter *setters, nd_read *read, int turn, nd_ref ref)
{
    int origin = nd_is_computed(loop->tape, ref) ? nd_turn_of(loop, ref, turn) : -1;
    if (origin < 0 || !loop->turns[origin].path) {
        read->varies |= read->source == ND_FROM_FIXED && !nd_same_operand(loop->tape, ref, read->ref);
        return;
    }
    int seen = setter_at(loop, loop->turns[origin].path, ref - loop->turns[origin].start);
    if (read->source != ND_FROM_VARIABLE)
        *read = (nd_read){.source = ND_FROM_VARIABLE, .index = seen, .lag = turn - origin};
    setters[seen].lasts |= turn - origin != read->lag;
    read->lag = turn - origin < read->lag ? turn - origin : read->lag;
    setters[seen].is_read = true;
    setters[root_of(setters, seen)].parent = root_of(setters, read->index);
}

static void join_setters(const nd_branching *loop, setter *setters)
{
    for (int turn = 0; turn < loop->turn_count; turn++) {
        const nd_path *path = loop->turns[turn].path;
        for (int k = 0; path && k < path->outer_count; k++) {
            nd_read *read = &path->reads[path->outer[k]];
            nd_ref ref = nd_operand_at(loop, path, turn, path->outer[k]);
            if (ref != read->ref || ref >= loop->turns[0].start)
                note_read(loop, setters, read, turn, ref);
        }
    }
}

static bool number_variables(nd_branching *loop, setter *setters, nd_path *path)
{
    for (int v = 0; v < ND_MOST_VARIABLES; v++)
        path->defines[v] = -1;
    for (int position = 0, first = setter_at(loop, path, 0); position < path->length; position++) {
        if (!setters[first + position].is_read)
            continue;
        setter *root = &setters[root_of(setters, first + position)];
        root->variable = root->variable ? root->variable : ++loop->variables;
        if (root->variable > ND_MOST_VARIABLES || path->defines[root->variable - 1] >= 0)
            return false;
        path->defines[root->variable - 1] = position;
        root->lasts |= setters[first + position].lasts;
    }
    return true;
}

/* What is set after the arms have joined is set on every path, though no turn may have read it from there. */
static void complete_from(const nd_branching *loop, setter *setters, nd_path *path, const nd_path *other)
{
    int common = nd_common_ending(loop, path->turns[0], other->turns[0]);
    for (int v = 0; v < loop->variables; v++) {
        int from_end = other->length - other->defines[v];
        if (path->defines[v] >= 0 || other->defines[v] < 0 || from_end > common)
            continue;
        setter *twin = &setters[setter_at(loop, path, path->length - from_end)];
        int root = root_of(setters, setter_at(loop, other, other->defines[v]));
        if (twin->is_read || setters[root].lasts)
            continue;
        path->defines[v] = path->length - from_end;
        *twin = (setter){.parent = root, .is_read = true};
    }
}

static void name_variables_read(nd_branching *loop, setter *setters, const nd_path *path)
{
    for (int k = 0; k < path->outer_count; k++) {
        nd_read *read = &path->reads[path->outer[k]];
        if (read->source != ND_FROM_VARIABLE)
            continue;
        read->index = setters[root_of(setters, read->index)].variable - 1;
        /* A variable that some paths leave alone may have been set long before it is read. */
        for (int p = 0; p < loop->path_count; p++)
            read->lag = loop->paths[p].defines[read->index] < 0 ? 1 : read->lag;
        loop->reach = read->lag > loop->reach ? read->lag : loop->reach;
    }
}

/* Where the variable's value is not known, the read shows what the start or the last odd turn left in it. */
static bool sees_latest(const nd_branching *loop, const nd_read *read, int turn, nd_ref ref)
{
    turn -= read->lag;
    if (nd_held(loop, turn)[read->index] != 0)
        return nd_same_operand(loop->tape, nd_held(loop, turn)[read->index], ref);
    nd_held(loop, turn)[read->index] = ref;
    while (turn >= 0 && loop->turns[turn].path)
        nd_held(loop, --turn)[read->index] = ref;
    return true;
}

static bool holds_in_every_turn(const nd_branching *loop)
{
    for (int turn = 0; turn < loop->turn_count; turn++) {
        const nd_path *path = loop->turns[turn].path;
        for (int k = 0; path && k < path->outer_count; k++) {
            const nd_read *read = &path->reads[path->outer[k]];
            if (read->source == ND_FROM_VARIABLE &&
                !sees_latest(loop, read, turn, nd_operand_at(loop, path, turn, path->outer[k])))
                return false;
        }
        for (int v = 0; path && v < loop->variables; v++)
            nd_held(loop, turn)[v] =
                path->defines[v] < 0 ? nd_held(loop, turn - 1)[v] : loop->turns[turn].start + path->defines[v];
    }
    return true;
}

bool nd_find_variables(nd_branching *loop)
{
    nd_path *end = loop->paths + loop->path_count;
    int count = setter_at(loop, end, 0);
    setter *setters = nd_scratch_take(&loop->scratch, (size_t)count, sizeof *setters);
    if (!setters)
        return false;
    for (int member = 0; member < count; member++)
        setters[member].parent = member;
    join_setters(loop, setters);
    for (nd_path *path = loop->paths; path < end; path++)
        if (!number_variables(loop, setters, path))
            return false;
    for (nd_path *path = loop->paths; path < end; path++)
        for (const nd_path *other = loop->paths; other < end; other++)
            complete_from(loop, setters, path, other);
    loop->reach = 1;
    for (const nd_path *path = loop->paths; path < end; path++)
        name_variables_read(loop, setters, path);
    if (loop->reach > ND_LONGEST_LAG)
        return false;
    size_t cells = (size_t)(loop->turn_count + loop->reach) * (size_t)loop->variables;
    loop->held = nd_scratch_take(&loop->scratch, cells + 1, sizeof *loop->held);
    return loop->held && holds_in_every_turn(loop);
}
