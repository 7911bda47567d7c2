/* An entry in the midst of a recursion has a long chain of operations behind it and another ahead. Others like it, by a
 * hash of their nearest operands, are the same line of the loop in its first and last steps. A step ends where few
 * values are in use, and before the first line that comes round again. */
#include "trace/recursions.h"

#include "linalg/vector.h"

enum {
    LEAST_ENTRIES = 256, /* fewer cost less as they are */
    LONG_CHAIN = 48,     /* longer than a formula that is written out */
    SHARED = 100,        /* a value that is used this often is a constant of the loop, and tells its lines apart */
    FEW_ELEMENTS = 64,   /* so does an element of an array this short */
    BITS_PER_LEVEL = 11, /* a hash of 64 bits thus forgets the operands beyond six levels */
    LINE_BITS = 16,
    LINES = 1 << LINE_BITS
};

/* The longest turn of a loop that is kept whole, and the most values that it may carry. */
enum { LONGEST_TURN = 1000, MOST_CARRIED = 255 };
enum { ENDS_IN_WHOLE = 16 }; /* the first and last turns, which are not typical, are taken to be this small a part */
/* A sample is this small a part of the tape, and has at least this many entries. */
enum { SAMPLES_IN_WHOLE = 16, LEAST_SAMPLE = 2048 };
/* Bodies are dearer to derive than scalar nodes, so all together must be this many times shorter than the steps. */
enum { LEAST_SAVING = 4, GOOD_SAVING = 64 };

enum { AFTER_RECURSION = 4, BEFORE_RECURSION = 8, READ_INSIDE = 16 };

/* The lists by entry have a place for each, from 1 on. Place 0 stands for every constant and every earlier entry, which
 * spares each pass a branch. The passes take a copy of this, which no write to a list can change. */
typedef struct {
    const nd_tape *tape;
    const nd_tape_entry *entries; /* by place */
    nd_ref origin;                /* the ref of place 0 */
    int32_t end;
    uint16_t *depth, *line;
    uint8_t *roles;
    bool *is_partial_sum;
} survey;

/* Whether its operands are still on the tape: it has not been lowered, and reads no node. */
static inline bool has_operands(const nd_tape_entry *entry)
{
    return entry->code < ND_ELEMENT && entry->node < 0;
}

static inline int32_t place_of(survey s, nd_ref ref)
{
    return ref > s.origin ? ref - s.origin : 0;
}

/* A second operand that is lacking has place 0. */
static inline int width_of(nd_tape_entry entry)
{
    return entry.in[2] ? 3 : 2;
}

/* The partial sums of a total are no recursion. */
static inline unsigned length_of_link(survey s, nd_tape_entry entry, int32_t operand)
{
    return !((entry.addends > 0) & s.is_partial_sum[operand]);
}

/* Returns the deepest entry that is no sum, or any entry of a long chain of sums. */
static int32_t measure_depths(survey s)
{
    int32_t deepest = 1;
    unsigned greatest = 0;
    for (int32_t at = 1; at < s.end; at++) {
        nd_tape_entry entry = s.entries[at];
        s.is_partial_sum[at] = (entry.addends > 0) & (entry.uses < 2);
        if (!has_operands(&entry))
            continue;
        unsigned depth = 0;
        for (int k = 0; k < width_of(entry); k++) {
            int32_t in = place_of(s, entry.in[k]);
            unsigned through = in ? s.depth[in] + length_of_link(s, entry, in) : 0;
            depth = through > depth ? through : depth;
        }
        s.depth[at] = (uint16_t)(depth = depth < UINT16_MAX ? depth : UINT16_MAX);
        if (depth > greatest && (entry.addends == 0 || depth > greatest + LONG_CHAIN)) {
            deepest = at;
            greatest = depth;
        }
    }
    return deepest;
}

/* Many short series of one length are better rolled side by side, as the rows of a sum are. */
static bool repeats_across_rows(survey s, int32_t deepest)
{
    size_t alike = 0;
    for (int32_t at = 1; s.depth[deepest] <= ND_DEEPEST_ROLL && at < s.end; at++)
        alike += s.entries[at].pattern == s.entries[deepest].pattern;
    return alike >= ND_LEAST_GROUP;
}

static inline uint64_t hash_of_leaf(const nd_tape *tape, const nd_tape_entry *entry)
{
    if (entry->code != ND_ELEMENT)
        return 0;
    bool is_short = nd_size_of(tape->graph, entry->in[0]) <= FEW_ELEMENTS;
    return nd_mix((uint64_t)entry->in[0] << 32 | (is_short ? (uint32_t)entry->in[1] : 0));
}

static inline uint64_t hash_of_earlier(const nd_tape *tape, nd_ref ref)
{
    if (ref <= 0)
        return 1;
    return tape->entries[ref].uses >= SHARED ? nd_mix((uint64_t)ref) : hash_of_leaf(tape, &tape->entries[ref]);
}

static void hash_lines(survey s, uint64_t *hashes)
{
    static const uint64_t ODD[] = {0x9E3779B97F4A7C15U, 0xBF58476D1CE4E5B9U, 0x94D049BB133111EBU};
    for (int32_t at = 1; at < s.end; at++) {
        nd_tape_entry entry = s.entries[at];
        uint64_t hash = 0;
        if (has_operands(&entry)) {
            for (int k = 0; k < width_of(entry); k++) {
                nd_ref in = entry.in[k];
                hash += ODD[k] * (in > s.origin ? hashes[in - s.origin] : hash_of_earlier(s.tape, in));
            }
        } else {
            hash = hash_of_leaf(s.tape, &s.entries[at]);
        }
        hash = (hash << BITS_PER_LEVEL) + ODD[0] * entry.code;
        s.line[at] = (uint16_t)((hash ^ hash >> 32) * ODD[1] >> (64 - LINE_BITS));
        bool is_shared = entry.uses >= SHARED && s.depth[at] < LONG_CHAIN;
        hashes[at] = is_shared ? nd_mix((uint64_t)s.origin + (uint64_t)at) : hash;
    }
}

static void find_recursive_lines(survey s, uint8_t *heights, bool *is_recursive)
{
    for (int32_t at = s.end; --at > 0;) {
        nd_tape_entry entry = s.entries[at];
        if (!has_operands(&entry))
            continue;
        unsigned height = heights[at] < LONG_CHAIN ? heights[at] : LONG_CHAIN;
        if (height == LONG_CHAIN && s.depth[at] >= LONG_CHAIN)
            is_recursive[s.line[at]] = true;
        for (int k = 0; k < width_of(entry); k++) {
            int32_t in = place_of(s, entry.in[k]);
            unsigned through = height + length_of_link(s, entry, in);
            if (through > heights[in])
                heights[in] = (uint8_t)through;
        }
    }
}

static const uint8_t BETWEEN = AFTER_RECURSION | BEFORE_RECURSION;

/* Returns the number of entries that are on a recursive line or come after one. */
static size_t mark_what_follows(survey s, const bool *is_recursive)
{
    size_t count = 0;
    for (int32_t at = 1; at < s.end; at++) {
        const nd_tape_entry *entry = &s.entries[at];
        if (!has_operands(entry))
            continue;
        unsigned role = BETWEEN;
        if (!is_recursive[s.line[at]]) {
            role = 0;
            for (int k = 0; k < width_of(*entry); k++)
                role |= s.roles[place_of(s, entry->in[k])] & AFTER_RECURSION;
        }
        s.roles[at] = (uint8_t)role;
        count += role != 0;
    }
    return count;
}

/* By position among the entries of the recursion. */
typedef struct {
    nd_ref *refs;
    uint16_t *line;
    int32_t *live; /* the values of the recursion that are in use just before it */
} listing;

/* The recursion is its lines, and all that lies between two of them. Lists those entries so that they end at
 * `position`, and returns where they begin. */
static size_t list_recursion(survey s, listing list, size_t position)
{
    int32_t live = 0;
    for (int32_t at = s.end; --at > 0;) {
        nd_tape_entry entry = s.entries[at];
        unsigned role = s.roles[at];
        if (!has_operands(&entry))
            continue;
        if ((role & BETWEEN) != BETWEEN) {
            for (int k = 0; k < width_of(entry); k++)
                s.roles[place_of(s, entry.in[k])] |= ND_READ_OUTSIDE;
            continue;
        }
        s.roles[at] = (uint8_t)(role | ND_IN_RECURSION);
        live -= (role & READ_INSIDE) != 0;
        for (int k = 0; k < width_of(entry); k++) {
            uint8_t *operand = &s.roles[place_of(s, entry.in[k])];
            if ((*operand & (AFTER_RECURSION | READ_INSIDE)) == AFTER_RECURSION) {
                *operand |= BEFORE_RECURSION | READ_INSIDE;
                live++;
            }
        }
        list.refs[--position] = s.origin + at;
        list.line[position] = s.line[at];
        list.live[position] = live;
    }
    return position;
}

/* The fewest values that are often in use: those that a loop carries from one turn to the next. At either end there
 * are fewer, as its states come into use and go out of it. */
static int32_t usual_least(const int32_t *live, size_t count)
{
    size_t positions[MOST_CARRIED + 1] = {0}, seen = 0;
    for (size_t k = count / ENDS_IN_WHOLE; k < count - count / ENDS_IN_WHOLE; k++)
        positions[live[k] < MOST_CARRIED ? live[k] : MOST_CARRIED]++;
    int32_t least = 0;
    while (least < MOST_CARRIED && (seen += positions[least]) <= count / LONGEST_TURN)
        least++;
    return least;
}

/* What a line has shown so far. */
typedef struct {
    int32_t last_seen; /* its position, counted from 1 */
    bool begins_step;
    bool is_settled; /* and will not come to begin one */
} line_note;

typedef struct {
    const uint16_t *line; /* by position */
    const int32_t *live;
    int32_t carried; /* a step that is not too long ends only where at most this many values are in use */
    line_note *notes;
} cutter;

/* Lists the ends of the steps between two positions, and returns their number. */
static size_t cut_between(cutter c, int32_t first, int32_t end, int32_t *step_end)
{
    size_t steps = 0;
    int32_t start = first, last_low = first;
    for (int32_t position = first; position < end; position++) {
        line_note *note = &c.notes[c.line[position]];
        int32_t cut = position, since = note->last_seen;
        bool is_cut = note->begins_step;
        last_low = c.live[position] <= c.carried ? position : last_low;
        note->last_seen = position + 1;
        if (since > start && !is_cut && (last_low >= since || position - start > LONGEST_TURN)) {
            for (int32_t at = position - 1; at >= since; at--)
                cut = c.live[at] < c.live[cut] ? at : cut;
            note = &c.notes[c.line[cut]];
            note->begins_step |= !note->is_settled;
            is_cut = true;
        }
        if (is_cut && position > first)
            start = step_end[steps++] = cut;
    }
    step_end[steps++] = end;
    return steps;
}

/* A loop's first turns are unlike the rest, so the lines that begin a step are learnt in the middle. */
static void cut_steps(nd_steps *steps, cutter c)
{
    int32_t count = (int32_t)steps->count, middle = count / 2;
    int32_t end = middle + (middle / 2 < 2 * LONGEST_TURN ? middle / 2 : 2 * LONGEST_TURN);
    memset(c.notes, 0, LINES * sizeof *c.notes);
    bool has_learnt = cut_between(c, middle, end, steps->step_end) > 1;
    for (int32_t position = middle; position < end; position++) {
        c.notes[c.line[position]].last_seen = 0;
        c.notes[c.line[position]].is_settled = has_learnt;
    }
    steps->steps = cut_between(c, 0, count, steps->step_end);
}

/* Whether nearly every step differs in length from the last, as when each turn has been cut in pieces. */
static bool is_choppy(const nd_steps *steps)
{
    enum { STEPS_PER_REPEAT = 8 };
    const int32_t *end = steps->step_end;
    size_t repeats = 0;
    for (size_t k = 2; k < steps->steps; k++)
        repeats += end[k] - end[k - 1] == end[k - 1] - end[k - 2];
    return STEPS_PER_REPEAT * repeats < steps->steps;
}

/* One turn may have a line twice, but seldom before the same line. */
static void mix_with_next(uint16_t *line, size_t count)
{
    for (size_t k = 0; k + 1 < count; k++)
        line[k] = (uint16_t)(line[k] + 3 * line[k + 1]);
}

/* Whether the entries beyond a sample have hardly a line that the first half of it lacks. */
static bool is_typical(survey sample, int32_t end, bool *is_seen)
{
    size_t strangers = 0;
    for (int32_t at = 1; at < sample.end / 2; at++)
        is_seen[sample.line[at]] = true;
    for (int32_t at = sample.end; at < end; at++)
        strangers += !is_seen[sample.line[at]];
    return strangers < LEAST_ENTRIES;
}

static bool has_recursion(survey s)
{
    int32_t deepest = measure_depths(s);
    return s.depth[deepest] >= 2 * LONG_CHAIN && !repeats_across_rows(s, deepest);
}

/* Gives each entry its line, and returns which lines are recursive; NULL for none. Most long tapes are one loop, and
 * then their start shows that as well as the whole. */
static const bool *judge_lines(survey *s, nd_scratch *scratch)
{
    survey part = *s;
    part.end = s->end / SAMPLES_IN_WHOLE;
    bool is_sampled = part.end >= LEAST_SAMPLE && part.depth[measure_depths(part)] > ND_DEEPEST_ROLL;
    if (!is_sampled && !has_recursion(*s))
        return NULL;
    uint64_t *hashes = nd_scratch_take(scratch, (size_t)s->end, sizeof *hashes);
    uint8_t *heights = nd_scratch_take(scratch, (size_t)s->end, sizeof *heights);
    bool *is_recursive = nd_scratch_take(scratch, LINES, sizeof(bool));
    bool *is_seen = nd_scratch_take(scratch, is_sampled ? LINES : 0, sizeof(bool));
    part.line = s->line = nd_scratch_take(scratch, (size_t)s->end, sizeof *s->line);
    if (scratch->failed)
        return NULL;
    hash_lines(*s, hashes);
    if (is_sampled && !is_typical(part, s->end, is_seen)) {
        is_sampled = false;
        measure_depths(*s);
        hash_lines(*s, hashes);
    }
    find_recursive_lines(is_sampled ? part : *s, heights, is_recursive);
    return is_recursive;
}

static void find_steps(nd_tape *tape, survey s, const bool *is_recursive, nd_scratch *scratch)
{
    if (!(s.roles = nd_scratch_take(scratch, (size_t)s.end, sizeof *s.roles)))
        return;
    size_t most = mark_what_follows(s, is_recursive);
    listing list = {nd_scratch_take(scratch, most, sizeof *list.refs),
                    nd_scratch_take(scratch, most, sizeof *list.line),
                    nd_scratch_take(scratch, most, sizeof *list.live)};
    int32_t *step_end = nd_scratch_take(scratch, most, sizeof *step_end);
    line_note *notes = nd_scratch_take(scratch, LINES, sizeof *notes);
    if (scratch->failed || most == 0)
        return;
    size_t first = list_recursion(s, list, most);
    nd_steps steps = {s.origin + 1, list.refs + first, step_end, .count = most - first, .roles = s.roles + 1};
    /* Whole turns carry the fewest states. Where they differ too much, their parts may still be alike. */
    cutter c = {list.line + first, list.live + first, usual_least(list.live + first, steps.count), notes};
    cut_steps(&steps, c);
    if (is_choppy(&steps)) {
        mix_with_next(list.line + first, steps.count);
        cut_steps(&steps, c);
    }
    if (nd_roll_steps(tape, &steps, steps.count / GOOD_SAVING))
        return;
    c.carried = INT32_MAX;
    cut_steps(&steps, c);
    nd_roll_steps(tape, &steps, steps.count / LEAST_SAVING);
}

void nd_roll_recursions(nd_tape *tape)
{
    if (tape->count - tape->surveyed < LEAST_ENTRIES || tape->graph->failed)
        return;
    nd_scratch scratch = {0};
    size_t origin = tape->surveyed - 1, size = tape->count - origin;
    survey s = {tape, tape->entries + origin, (nd_ref)origin, .end = (int32_t)size};
    s.depth = nd_scratch_take(&scratch, size, sizeof *s.depth);
    s.is_partial_sum = nd_scratch_take(&scratch, size, sizeof(bool));
    tape->surveyed = tape->count;
    const bool *is_recursive = scratch.failed ? NULL : judge_lines(&s, &scratch);
    if (is_recursive)
        find_steps(tape, s, is_recursive, &scratch);
    tape->graph->failed |= scratch.failed;
    nd_scratch_free(&scratch);
}
