/* The data of a loop's rows. An operand that varies from turn to turn, and is no variable, is a column. A row shows
 * only what its own arm read, so every path must read the same columns: in the same places where the paths begin and
 * end alike, and in the same order between. */
#include <math.h>

#include "trace/turns.h"

/* A column of few values can stay the same in the few turns of a rare path. Below this chance, it is taken not to. */
static const double LEAST_CHANCE = 1e-6;

static bool agree_in_every_turn(const nd_branching *loop, const nd_path *path, int a, int b)
{
    for (int k = 0; k < path->turn_count; k++)
        if (!nd_same_operand(loop->tape, nd_operand_at(loop, path, path->turns[k], a),
                             nd_operand_at(loop, path, path->turns[k], b)))
            return false;
    return true;
}

static bool could_stay_at(const nd_branching *loop, int column, nd_ref ref, int turns)
{
    const nd_path *first = loop->paths;
    double hits = 0;
    for (int k = 0; k < first->turn_count; k++)
        hits +=
            nd_same_operand(loop->tape, nd_operand_at(loop, first, first->turns[k], first->column_reads[column]), ref);
    return pow(hits / first->turn_count, turns - 1) >= LEAST_CHANCE;
}

/* False if the path reads that column elsewhere, and finds other values there. */
static bool assign(const nd_branching *loop, const nd_path *path, int read, int column)
{
    if (path->column_reads[column] < 0)
        path->column_reads[column] = read;
    else if (!agree_in_every_turn(loop, path, read, path->column_reads[column]))
        return false;
    path->reads[read] = (nd_read){.source = ND_FROM_COLUMN, .index = column};
    return true;
}

static void assign_by_place(const nd_branching *loop, const nd_path *path)
{
    const nd_path *first = loop->paths;
    const nd_tape_entry *ours = nd_example_of(loop, path), *theirs = nd_example_of(loop, first);
    int ending = nd_common_ending(loop, path->turns[0], first->turns[0]), beginning = 0;
    while (beginning < path->length && beginning < first->length && ours[beginning].code == theirs[beginning].code)
        beginning++;
    for (int k = 0; k < path->outer_count; k++) {
        int at = path->outer[k], position = at / ND_OPERANDS;
        bool in_ending = position > 0 && position >= path->length - ending;
        if (path->reads[at].source != ND_FROM_FIXED || (!in_ending && position >= beginning))
            continue;
        const nd_read *twin = &first->reads[in_ending ? at + ND_OPERANDS * (first->length - path->length) : at];
        if (twin->source == ND_FROM_COLUMN &&
            (path->reads[at].varies || could_stay_at(loop, twin->index, path->reads[at].ref, path->turn_count)))
            assign(loop, path, at, twin->index);
    }
}

/* As a column that the path has read already, or else as the next that it has not. The first path adds the columns. */
static bool assign_by_order(nd_branching *loop, const nd_path *path, int at)
{
    bool is_first = path == loop->paths, must = path->reads[at].varies;
    for (int column = 0; column < loop->columns; column++) {
        int known = path->column_reads[column];
        if (known >= 0 && agree_in_every_turn(loop, path, at, known) &&
            (must || (path->turn_count == 1 && !could_stay_at(loop, column, path->reads[at].ref, 2))))
            return assign(loop, path, at, column);
    }
    loop->columns += is_first && must;
    for (int column = 0; must && column < loop->columns; column++)
        if (path->column_reads[column] < 0)
            return assign(loop, path, at, column);
    return !must;
}

bool nd_find_columns(nd_branching *loop)
{
    int most = loop->paths->outer_count;
    for (nd_path *path = loop->paths; path < loop->paths + loop->path_count; path++) {
        path->column_reads = nd_scratch_take(&loop->scratch, (size_t)most + 1, sizeof *path->column_reads);
        if (!path->column_reads)
            return false;
        for (int column = 0; column < most; column++)
            path->column_reads[column] = -1;
        if (path != loop->paths)
            assign_by_place(loop, path);
        for (int k = 0; k < path->outer_count; k++)
            if (path->reads[path->outer[k]].source == ND_FROM_FIXED && !assign_by_order(loop, path, path->outer[k]))
                return false;
        for (int column = 0; column < loop->columns; column++)
            if (path->column_reads[column] < 0)
                return false;
    }
    return true;
}
