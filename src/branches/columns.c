/* The data of a loop's rows. An operand that varies from turn to turn, and is no variable, is a column. A row shows
 * only what its own arm read, so every path must read the same columns: in the same places where the paths begin and
 * end alike, and in the same order between. */
#include <math.h>

#include "branches/turns.h"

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
    nd_folding folding = path->reads[path->column_reads[column]].folding;
    path->reads[read] = (nd_read){.source = ND_FROM_COLUMN, .index = column, .folding = folding};
    return true;
}

static void assign_by_place(const nd_branching *loop, const nd_path *path)
{
    const nd_path *first = loop->paths;
    const nd_tape_entry *ours = nd_example_of(loop, path), *theirs = nd_example_of(loop, first);
    int ending = nd_common_ending(loop, path->turns[0], first->turns[0]), beginning = 0;
    /* What ends the shorter path is not also its beginning. */
    int before_ending = (path->length < first->length ? path->length : first->length) - ending;
    while (beginning == 0 || (beginning < before_ending && ours[beginning].code == theirs[beginning].code))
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

/* The number that the path's last comparison tests `value` against; or 0. */
static nd_ref limit_of(const nd_branching *loop, const nd_path *path, const nd_read *value)
{
    const nd_turn *example = &loop->turns[path->turns[0]];
    int position = loop->tape->guards[example[1].guard - 1].comparison - example->start;
    for (int k = 0; k < 2 && value->source != ND_FROM_FIXED; k++) {
        const nd_read *tested = &path->reads[ND_OPERANDS * position + k];
        const nd_read *limit = &path->reads[ND_OPERANDS * position + 1 - k];
        if (tested->source == value->source && tested->index == value->index && tested->lag == value->lag &&
            limit->source == ND_FROM_FIXED && !limit->varies && limit->ref < 0)
            return limit->ref;
    }
    return 0;
}

/* Where one path reads data and another, in the same place, combines the tested value with data. */
static void find_foldings(const nd_branching *loop, const nd_path *path, const nd_path *other)
{
    int ending = nd_common_ending(loop, path->turns[0], other->turns[0]);
    for (int k = 0; k < path->outer_count; k++) {
        int at = path->outer[k];
        if (!path->reads[at].varies || at / ND_OPERANDS < path->length - ending)
            continue;
        const nd_read *twin = &other->reads[at + ND_OPERANDS * (other->length - path->length)];
        int code = twin->source == ND_FROM_TURN ? nd_example_of(loop, other)[twin->index].code : ND_COPY;
        for (int side = 0; (code == ND_ADD || code == ND_SUB || code == ND_MUL) && side < 2; side++) {
            nd_ref limit = limit_of(loop, path, &other->reads[ND_OPERANDS * twin->index + 1 - side]);
            if (limit && other->reads[ND_OPERANDS * twin->index + side].varies &&
                (code != ND_MUL || loop->tape->constants[-limit] != 0))
                path->reads[at].folding = (nd_folding){limit, code, side};
        }
    }
}

nd_ref nd_column_entry(const nd_branching *loop, const nd_path *path, int turn, int column)
{
    nd_ref ref = nd_operand_at(loop, path, turn, path->column_reads[column]);
    nd_folding folding = path->reads[path->column_reads[column]].folding;
    if (!folding.number || ref > 0)
        return folding.number ? 0 : ref;
    double result = loop->tape->constants[-ref], number = loop->tape->constants[-folding.number];
    if (folding.code == ND_SUB)
        return nd_tape_constant(loop->tape, folding.side_of_data == 0 ? result + number : number - result);
    return nd_tape_constant(loop->tape, folding.code == ND_ADD ? result - number : result / number);
}

bool nd_find_columns(nd_branching *loop)
{
    int most = loop->paths->outer_count;
    for (int p = 0; p < loop->path_count; p++)
        for (int q = 0; q < loop->path_count; q++)
            find_foldings(loop, &loop->paths[p], &loop->paths[q]);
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
