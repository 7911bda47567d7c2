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
    LINE_BITS = 16
};

/* The longest turn of a loop that is kept whole, and the most values that it may carry. */
enum { LONGEST_TURN = 1000, MOST_CARRIED = 255 };
enum { ENDS_IN_WHOLE = 16 }; /* the first and last turns, which are not typical, are taken to be this small a part */
/* Bodies are dearer to derive than scalar nodes, so all together must be this many times shorter than the steps. */
enum { LEAST_SAVING = 4, GOOD_SAVING = 64 };

enum { AFTER_RECURSION = 4, BEFORE_RECURSION = 8 };

/* The lists by entry start at `first`. */
typedef struct {
    nd_tape *tape;
    nd_ref first, end;
    uint16_t *depth, *line;
    uint8_t *roles;
    nd_scratch scratch;
} survey;

static void *take(survey *s, size_t count, size_t size)
{
    void *memory = nd_scratch_take(&s->scratch, count, size);
    s->tape->graph->failed |= !memory;
    return memory;
}

/* Its operands that are still on the tape; none for one that has been lowered, or that reads a node. */
static inline int operands_of(const nd_tape_entry *entry)
{
    return entry->code >= ND_ELEMENT || entry->node >= 0 ? 0 : entry->in[2] ? 3 : entry->in[1] ? 2 : 1;
}

/* The partial sums of a total are no recursion. */
static inline unsigned chain_through(const nd_tape_entry *entry, const nd_tape_entry *operand, unsigned length)
{
    bool only_adds = entry->addends > 0 && operand->addends > 0 && operand->uses < 2;
    return length + (!only_adds && length < UINT16_MAX);
}

/* Returns the deepest entry that is no sum, or any entry of a long chain of sums. */
static nd_ref measure_depths(survey *s)
{
    const nd_tape_entry *entries = s->tape->entries;
    nd_ref deepest = s->first;
    for (nd_ref ref = s->first; ref < s->end; ref++) {
        const nd_tape_entry *entry = &entries[ref];
        unsigned depth = 0;
        for (int k = operands_of(entry); k-- > 0;) {
            nd_ref in = entry->in[k];
            unsigned through = in >= s->first ? chain_through(entry, &entries[in], s->depth[in - s->first]) : 0;
            depth = through > depth ? through : depth;
        }
        s->depth[ref - s->first] = (uint16_t)depth;
        if (depth > s->depth[deepest - s->first] + (entry->addends > 0 ? LONG_CHAIN : 0U))
            deepest = ref;
    }
    return deepest;
}

/* Many short series of one length are better rolled side by side, as the rows of a sum are. */
static bool repeats_across_rows(const survey *s, nd_ref deepest)
{
    const nd_tape_entry *entries = s->tape->entries;
    size_t alike = 0;
    for (nd_ref ref = s->first; s->depth[deepest - s->first] <= ND_DEEPEST_ROLL && ref < s->end; ref++)
        alike += entries[ref].pattern == entries[deepest].pattern;
    return alike >= ND_LEAST_GROUP;
}

static uint64_t hash_of_leaf(const survey *s, const nd_tape_entry *entry)
{
    if (entry->code != ND_ELEMENT)
        return 0;
    bool is_short = nd_size_of(s->tape->graph, entry->in[0]) <= FEW_ELEMENTS;
    return nd_mix((uint64_t)entry->in[0] << 32 | (is_short ? (uint32_t)entry->in[1] : 0));
}

static uint64_t hash_of_earlier(const survey *s, nd_ref ref)
{
    if (ref <= 0)
        return 1;
    return s->tape->entries[ref].uses >= SHARED ? nd_mix((uint64_t)ref) : hash_of_leaf(s, &s->tape->entries[ref]);
}

static void hash_lines(survey *s, uint64_t *hashes)
{
    static const uint64_t ODD[] = {0x9E3779B97F4A7C15U, 0xBF58476D1CE4E5B9U, 0x94D049BB133111EBU};
    const nd_tape_entry *entries = s->tape->entries;
    for (nd_ref ref = s->first; ref < s->end; ref++) {
        const nd_tape_entry *entry = &entries[ref];
        uint64_t hash = hash_of_leaf(s, entry);
        for (int k = operands_of(entry); k-- > 0;) {
            nd_ref in = entry->in[k];
            hash += ODD[k] * (in >= s->first ? hashes[in - s->first] : hash_of_earlier(s, in));
        }
        hash = (hash << BITS_PER_LEVEL) + ODD[0] * entry->code;
        s->line[ref - s->first] = (uint16_t)(nd_mix(hash) >> (64 - LINE_BITS));
        bool is_shared = entry->uses >= SHARED && s->depth[ref - s->first] < LONG_CHAIN;
        hashes[ref - s->first] = is_shared ? nd_mix((uint64_t)ref) : hash;
    }
}

static void find_recursive_lines(const survey *s, uint8_t *heights, bool *is_recursive)
{
    const nd_tape_entry *entries = s->tape->entries;
    for (nd_ref ref = s->end; ref-- > s->first;) {
        const nd_tape_entry *entry = &entries[ref];
        unsigned height = heights[ref - s->first];
        if (height == LONG_CHAIN && s->depth[ref - s->first] >= LONG_CHAIN)
            is_recursive[s->line[ref - s->first]] = true;
        for (int k = operands_of(entry); k-- > 0;) {
            nd_ref in = entry->in[k];
            unsigned through = in >= s->first ? chain_through(entry, &entries[in], height) : 0;
            if (through > 0 && through > heights[in - s->first])
                heights[in - s->first] = (uint8_t)(through < LONG_CHAIN ? through : LONG_CHAIN);
        }
    }
}

/* The recursive lines, and all that lies between two of them. Returns the number of those entries. */
static size_t mark_recursion(survey *s, const bool *is_recursive)
{
    const nd_tape_entry *entries = s->tape->entries;
    const uint8_t between = AFTER_RECURSION | BEFORE_RECURSION;
    for (nd_ref ref = s->first; ref < s->end; ref++) {
        int operands = operands_of(&entries[ref]);
        uint8_t role = operands > 0 && is_recursive[s->line[ref - s->first]] ? between : 0;
        for (int k = 0; k < operands; k++)
            role |= entries[ref].in[k] >= s->first ? s->roles[entries[ref].in[k] - s->first] & AFTER_RECURSION : 0;
        s->roles[ref - s->first] = role;
    }
    size_t count = 0;
    for (nd_ref ref = s->end; ref-- > s->first;) {
        bool is_inside = (s->roles[ref - s->first] & between) == between;
        s->roles[ref - s->first] |= is_inside ? ND_IN_RECURSION : 0;
        count += is_inside;
        for (int k = operands_of(&entries[ref]); k-- > 0;)
            if (entries[ref].in[k] >= s->first)
                s->roles[entries[ref].in[k] - s->first] |= is_inside ? BEFORE_RECURSION : ND_READ_OUTSIDE;
    }
    return count;
}

/* Lists the entries, and counts the values of the recursion that are in use just before each. */
static void count_live_values(const survey *s, nd_steps *steps, bool *is_read, int32_t *live)
{
    size_t position = steps->count;
    int32_t count = 0;
    for (nd_ref ref = s->end; ref-- > s->first;) {
        if (!(s->roles[ref - s->first] & ND_IN_RECURSION))
            continue;
        const nd_tape_entry *entry = &s->tape->entries[ref];
        count -= is_read[ref - s->first];
        for (int k = operands_of(entry); k-- > 0;) {
            nd_ref at = entry->in[k] - s->first;
            if (at >= 0 && s->roles[at] & ND_IN_RECURSION && !is_read[at]) {
                is_read[at] = true;
                count++;
            }
        }
        steps->entries[--position] = ref;
        live[position] = count;
    }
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
static void cut_steps(survey *s, nd_steps *steps, cutter c)
{
    int32_t count = (int32_t)steps->count, middle = count / 2;
    int32_t end = middle + (middle / 2 < 2 * LONGEST_TURN ? middle / 2 : 2 * LONGEST_TURN);
    steps->steps = 0;
    if (!(c.notes = take(s, (size_t)1 << LINE_BITS, sizeof *c.notes)))
        return;
    bool has_learnt = cut_between(c, middle, end, steps->step_end) > 1;
    for (int32_t position = middle; position < end; position++) {
        c.notes[c.line[position]].last_seen = 0;
        c.notes[c.line[position]].is_settled = has_learnt;
    }
    steps->steps = cut_between(c, 0, count, steps->step_end);
}

static void find_steps(survey *s)
{
    size_t size = (size_t)(s->end - s->first), lines = (size_t)1 << LINE_BITS;
    uint64_t *hashes = take(s, size, sizeof *hashes);
    uint8_t *heights = take(s, size, sizeof *heights);
    bool *is_recursive = take(s, lines, sizeof(bool));
    s->line = take(s, size, sizeof *s->line);
    s->roles = take(s, size, sizeof *s->roles);
    if (s->scratch.failed)
        return;
    hash_lines(s, hashes);
    find_recursive_lines(s, heights, is_recursive);
    nd_steps steps = {.first = s->first, .count = mark_recursion(s, is_recursive), .roles = s->roles};
    steps.entries = take(s, steps.count, sizeof *steps.entries);
    steps.step_end = take(s, steps.count, sizeof *steps.step_end);
    int32_t *live = take(s, steps.count, sizeof *live);
    bool *is_read = take(s, size, sizeof(bool));
    if (s->scratch.failed || steps.count == 0)
        return;
    count_live_values(s, &steps, is_read, live);
    for (size_t position = 0; position < steps.count; position++)
        s->line[position] = s->line[steps.entries[position] - s->first];
    /* Whole turns carry the fewest states. Where they differ too much, their parts may still be alike. */
    cut_steps(s, &steps, (cutter){s->line, live, usual_least(live, steps.count), NULL});
    if (nd_roll_steps(s->tape, &steps, steps.count / GOOD_SAVING))
        return;
    cut_steps(s, &steps, (cutter){s->line, live, INT32_MAX, NULL});
    nd_roll_steps(s->tape, &steps, steps.count / LEAST_SAVING);
}

void nd_roll_recursions(nd_tape *tape)
{
    if (tape->count - tape->surveyed < LEAST_ENTRIES || tape->graph->failed)
        return;
    survey s = {.tape = tape, .first = (nd_ref)tape->surveyed, .end = (nd_ref)tape->count};
    s.depth = take(&s, tape->count - tape->surveyed, sizeof *s.depth);
    tape->surveyed = tape->count;
    nd_ref deepest = s.depth ? measure_depths(&s) : 0;
    if (deepest && s.depth[deepest - s.first] >= 2 * LONG_CHAIN && !repeats_across_rows(&s, deepest))
        find_steps(&s);
    nd_scratch_free(&s.scratch);
}
