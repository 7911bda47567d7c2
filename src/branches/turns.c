/* Cuts a tape into turns, and sorts those by path. */
#include "branches/turns.h"

#include "linalg/vector.h"

/* Turns of a shape that finds no place in the table are odd. */
enum { SHAPES = 256, MOST_PROBES = 8 };

typedef struct {
    uint64_t hash; /* 0 where empty */
    int first, count;
    nd_path *path;
} shape;

int nd_turn_of(const nd_branching *loop, nd_ref ref, int near)
{
    int low = -1, high = near;
    if (near > 0 && ref >= loop->turns[near - 1].start)
        low = near - 1;
    while (high - low > 1 && ref >= loop->turns[0].start) {
        int middle = (low + high) / 2;
        *(ref >= loop->turns[middle].start ? &low : &high) = middle;
    }
    return low;
}

int nd_common_ending(const nd_branching *loop, int a, int b)
{
    const nd_tape_entry *entries = loop->tape->entries;
    nd_ref x = loop->turns[a + 1].start, y = loop->turns[b + 1].start;
    int common = 0;
    while (x > loop->turns[a].start && y > loop->turns[b].start && entries[--x].code == entries[--y].code)
        common++;
    return common;
}

static bool cut(nd_branching *loop, size_t first_guard)
{
    const nd_tape *tape = loop->tape;
    loop->turns = nd_scratch_take(&loop->scratch, tape->guard_count - first_guard + 1, sizeof *loop->turns);
    if (!loop->turns)
        return false;
    for (size_t g = first_guard; g < tape->guard_count; g++)
        if (tape->guards[g].site == tape->guards[first_guard].site)
            loop->turns[loop->turn_count++] = (nd_turn){tape->guards[g].comparison, (int32_t)g, NULL};
    loop->turns[loop->turn_count] = (nd_turn){(nd_ref)tape->count, (int32_t)tape->guard_count, NULL};
    return true;
}

/* The part of a list that the turns filled, one entry each; NULL if it is no such list. */
static nd_ref *align_list(const nd_branching *loop, nd_ref *list, size_t length)
{
    int spare = (int)length - loop->turn_count, offset = spare, turn = 0;
    bool filled_by_turns = false;
    for (int i = 0; spare >= 0 && 2 * spare < loop->turn_count && i < (int)length; i++) {
        if (list[i] < loop->turns[turn].start || list[i] >= loop->turns[loop->turn_count - 1].start)
            continue;
        while (list[i] >= loop->turns[turn + 1].start)
            turn++;
        offset = i - turn < offset ? i - turn : offset;
        filled_by_turns = true;
    }
    return filled_by_turns && offset >= 0 ? list + offset : NULL;
}

/* The position in its turn of an entry, from 1; 0 for anything else. */
static uint64_t wiring(nd_ref ref, nd_ref start)
{
    return ref >= start ? (uint64_t)(ref - start) + 1 : 0;
}

static uint64_t hash_of(const nd_branching *loop, int turn)
{
    const nd_tape *tape = loop->tape;
    const nd_turn *t = &loop->turns[turn];
    uint64_t hash = loop->list ? wiring(loop->list[turn], t->start) : 0;
    for (const nd_guard *guard = tape->guards + t->guard; guard < tape->guards + t[1].guard; guard++)
        hash = nd_mix(hash + ((uint64_t)guard->site << 32 | wiring(guard->comparison, t->start) << 1 | guard->held));
    for (const nd_tape_entry *entry = tape->entries + t->start; entry < tape->entries + t[1].start; entry++) {
        uint64_t word = entry->code;
        for (int k = 0; entry->code != ND_ELEMENT && k < ND_OPERANDS; k++)
            word = word << 16 | wiring(entry->in[k], t->start);
        hash = (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15U;
    }
    return nd_mix(hash) | 1;
}

static shape *shape_of(const nd_branching *loop, shape *shapes, int turn)
{
    const nd_turn *t = &loop->turns[turn];
    if (t[1].start - t->start > ND_LONGEST_PATH || (loop->list && loop->list[turn] >= t[1].start))
        return NULL;
    uint64_t hash = hash_of(loop, turn);
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        shape *s = &shapes[(hash / 2 + probe) % SHAPES];
        if (s->hash == 0)
            *s = (shape){.hash = hash, .first = turn};
        if (s->hash == hash)
            return s;
    }
    return NULL;
}

/* Whether two turns make the same comparisons up to one that they decide differently. */
static bool part_ways(const nd_branching *loop, int a, int b)
{
    const nd_guard *guards = loop->tape->guards;
    const nd_turn *x = &loop->turns[a], *y = &loop->turns[b];
    for (int i = x->guard, j = y->guard; i < x[1].guard && j < y[1].guard; i++, j++)
        if (guards[i].site != guards[j].site || guards[i].held != guards[j].held)
            return guards[i].site == guards[j].site;
    return false;
}

static void note_read(const nd_branching *loop, nd_path *path, int read)
{
    nd_ref ref = nd_operand_at(loop, path, path->turns[0], read), start = loop->turns[path->turns[0]].start;
    if (ref >= start && nd_is_computed(loop->tape, ref)) {
        path->reads[read] = (nd_read){.source = ND_FROM_TURN, .index = ref - start};
    } else if (ref != 0) {
        path->reads[read] = (nd_read){.source = ND_FROM_FIXED, .ref = ref};
        path->outer[path->outer_count++] = read;
    }
}

static void add_path(nd_branching *loop, shape *s)
{
    for (int p = 0; p < loop->path_count; p++)
        if (!part_ways(loop, loop->paths[p].turns[0], s->first))
            return;
    const nd_turn *t = &loop->turns[s->first];
    nd_path path = {.length = t[1].start - t->start, .guards = t[1].guard - t->guard};
    size_t reads = ND_OPERANDS * ((size_t)path.length + 1);
    path.turns = nd_scratch_take(&loop->scratch, (size_t)s->count + 1, sizeof *path.turns);
    path.reads = nd_scratch_take(&loop->scratch, reads, sizeof *path.reads);
    path.outer = nd_scratch_take(&loop->scratch, reads, sizeof *path.outer);
    if (loop->scratch.failed)
        return;
    path.turns[0] = s->first;
    for (int read = 0; read < ND_OPERANDS * path.length; read++)
        if (nd_is_computed(loop->tape, t->start + read / ND_OPERANDS))
            note_read(loop, &path, read);
    if (loop->list)
        note_read(loop, &path, ND_OPERANDS * path.length);
    s->path = &loop->paths[loop->path_count++];
    *s->path = path;
}

/* Shapes with the same outcomes differ by the data. Paths must not, so they are those that end most like the first. */
static bool is_better_path(const nd_branching *loop, const shape *a, const shape *b)
{
    int lead = 0;
    if (loop->path_count > 0 && a->count > 0 && b->count > 0)
        lead = nd_common_ending(loop, a->first, loop->paths->turns[0]) -
               nd_common_ending(loop, b->first, loop->paths->turns[0]);
    return lead > 0 || (lead == 0 && a->count > b->count);
}

static void choose_paths(nd_branching *loop, shape *shapes)
{
    while (loop->path_count < ND_MOST_PATHS) {
        shape *best = shapes;
        for (shape *s = shapes; s < shapes + SHAPES; s++)
            best = is_better_path(loop, s, best) ? s : best;
        if (best->count == 0)
            return;
        add_path(loop, best);
        best->count = 0;
    }
}

bool nd_cut_turns(nd_branching *loop, size_t first_guard, nd_ref *list, size_t length)
{
    if (!cut(loop, first_guard))
        return false;
    loop->list = align_list(loop, list, length);
    shape *shapes = nd_scratch_take(&loop->scratch, SHAPES, sizeof *shapes);
    shape **shape_by_turn = nd_scratch_take(&loop->scratch, (size_t)loop->turn_count, sizeof(shape *));
    if (loop->scratch.failed)
        return false;
    /* The first turn reads starting values where others read variables, so alone it makes no path. */
    for (int turn = 0; turn < loop->turn_count - 1; turn++)
        if ((shape_by_turn[turn] = shape_of(loop, shapes, turn)))
            shape_by_turn[turn]->count += turn > 0;
    choose_paths(loop, shapes);
    for (int turn = 0; turn < loop->turn_count - 1; turn++) {
        nd_path *path = shape_by_turn[turn] ? shape_by_turn[turn]->path : NULL;
        loop->turns[turn].path = path;
        if (path)
            path->turns[path->turn_count++] = turn;
    }
    return loop->path_count > 1 && !loop->scratch.failed;
}
