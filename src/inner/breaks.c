#include "inner/breaks.h"

#include <stdlib.h>

#include "base/halt.h"
#include "graph/derive.h"
#include "inner/sides.h"
#include "linalg/vector.h"

/* An infinite range is searched this far, where formulas do not yet overflow. */
static const double FARTHEST = 1e30;
/* Bounds that fail so often within a piece may never hold. The ends then decide, of so many parts of the range. */
enum { MOST_DOUBTS = 300, BLIND_PARTS = 1000 };
/* A sliver is this short, against both the range and x. A run of so many is rounding, as in the test that ends an
 * iteration, and is crossed by ever longer leaps. */
static const double SLIVER = 1e-7;
enum { MOST_SLIVERS = 16 };
/* After so many trials by Newton's method, every other one bisects. */
enum { TRUSTED_TRIALS = 8 };

/* A double's place among all doubles. Halving those reaches any scale in 64 steps. */
typedef uint64_t place;
static const place PLACE_OF_ZERO = (place)1 << 63;

static place place_of(double x)
{
    place bits;
    memcpy(&bits, &(double){fabs(x)}, sizeof bits);
    return x < 0 ? PLACE_OF_ZERO - bits : PLACE_OF_ZERO + bits;
}

static double value_at(place p)
{
    double x;
    memcpy(&x, &(place){p < PLACE_OF_ZERO ? PLACE_OF_ZERO - p : p - PLACE_OF_ZERO}, sizeof x);
    return p < PLACE_OF_ZERO ? -x : x;
}

typedef struct {
    place at, last;  /* what is left to search */
    place end, past; /* of a trial: the last place known to be on the sides of `at`, and the first that is not */
    place reach, margin, leap;
    place since;          /* where the search of this piece began */
    uint64_t sides, seen; /* hashes: at `at`, and at the latest point */
    double guess, width;
    int doubts, slivers;
    bool is_open, is_endless, is_smooth, is_zero;
} scout;

typedef struct {
    nd_breaks *b;
    scout *scouts;
    double *x, *other;
    bool has_failed;
} search;

static size_t size_of_output(const nd_breaks *b, size_t k)
{
    return nd_size_of(b->enclosure.graph, b->outputs[k]);
}

static size_t next_row(const nd_breaks *b, size_t row)
{
    return row + 1 < b->rows ? row + 1 : 0;
}

/* At x: the sides, and the first zero of a gap between `end` and `past` that Newton's method sees from there. */
static void look(search *s)
{
    nd_breaks *b = s->b;
    nd_program_set(&b->program, 0, s->x);
    s->has_failed |= !nd_program_run(&b->program, ND_WITH_DIRECTION);
    for (size_t i = 0; i < b->rows; i++)
        s->scouts[i].seen = 0, s->scouts[i].guess = INFINITY, s->other[i] = value_at(s->scouts[i].end);
    const double **output = b->program.output;
    for (size_t k = 0; k < b->sides; k++)
        for (size_t e = 0, i = 0, size = size_of_output(b, 1 + k); e < size; e++, i = next_row(b, i))
            s->scouts[i].seen += nd_mix((isnan(output[k][e]) ? 0 : place_of(output[k][e])) + k * size + e);
    for (size_t k = b->sides; k < b->sides + b->gaps; k++)
        for (size_t e = 0, i = 0, size = size_of_output(b, 1 + k); e < size; e++, i = next_row(b, i)) {
            double zero = s->x[i] - output[k][e] / output[k + b->gaps][e];
            if (zero >= s->other[i] && zero < s->scouts[i].guess)
                s->scouts[i].guess = zero;
        }
}

/* Between x and other: whether the sides stay, and whether the function is 0. */
static void enclose(search *s)
{
    nd_breaks *b = s->b;
    nd_bound_input(&b->enclosure, 0, s->x, s->other);
    s->has_failed |= !nd_enclose(&b->enclosure);
    nd_box f = b->enclosure.boxes[*b->outputs];
    for (size_t i = 0; i < b->rows; i++)
        s->scouts[i].is_smooth = true, s->scouts[i].is_zero = f.low[i] == 0 && f.high[i] == 0;
    for (size_t k = 1; k <= b->sides; k++) {
        nd_box side = b->enclosure.boxes[b->outputs[k]];
        for (size_t e = 0, i = 0, size = size_of_output(b, k); e < size; e++, i = next_row(b, i))
            s->scouts[i].is_smooth &= !(side.low[e] < side.high[e]);
    }
}

/* Leaves out one end of an infinite range, as far as the function is 0 there: its breaks may never cease. */
static void trim(search *s, bool is_upper)
{
    for (size_t i = 0; i < s->b->rows; i++) {
        scout *r = &s->scouts[i];
        r->end = r->at, r->past = r->last;
        s->other[i] = value_at(is_upper ? r->last : r->at);
    }
    /* To this many places, which is a few per cent. */
    static const place ROUGHLY = (place)1 << 48;
    for (bool goes_on = true; goes_on && !s->has_failed;) {
        for (size_t i = 0; i < s->b->rows; i++)
            s->x[i] = value_at(s->scouts[i].end + (s->scouts[i].past - s->scouts[i].end) / 2);
        enclose(s);
        goes_on = false;
        for (size_t i = 0; i < s->b->rows; i++) {
            scout *r = &s->scouts[i];
            if (!r->is_endless)
                continue;
            *(r->is_zero == is_upper ? &r->past : &r->end) = place_of(s->x[i]);
            *(is_upper ? &r->last : &r->at) = is_upper ? r->past : r->end;
            goes_on |= r->past - r->end > ROUGHLY;
        }
    }
}

/* Rounding may hold a gap at 0, so a guess keeps ever further from the ends. */
static place next_trial(scout *r, int trials)
{
    place half = (r->past - r->end) / 2, guess = place_of(r->guess);
    if (guess > r->past + r->margin || r->margin > half || (trials > TRUSTED_TRIALS && trials % 2))
        return r->end + half;
    place kept = guess < r->end + r->margin ? r->end + r->margin : guess;
    kept = kept > r->past - r->margin ? r->past - r->margin : kept;
    r->margin *= kept != guess && trials > 2 ? 2 : 1;
    return kept;
}

/* Brings `end` and `past` together: at the end of the reach, or on the two sides of a break. */
static void bracket(search *s)
{
    size_t rows = s->b->rows;
    for (size_t i = 0; i < rows; i++) {
        scout *r = &s->scouts[i];
        r->end = r->at, r->past = r->last - r->at > r->reach ? r->at + r->reach : r->last, r->margin = 1;
        s->x[i] = value_at(r->past);
    }
    look(s);
    for (size_t i = 0; i < rows; i++)
        s->scouts[i].sides = s->scouts[i].seen, s->x[i] = value_at(s->scouts[i].at);
    look(s);
    for (scout *r = s->scouts; r < s->scouts + rows; r++)
        r->end = r->seen == r->sides || !r->is_open ? r->past : r->end, r->sides = r->seen;
    for (int trials = 0; !s->has_failed; trials++) {
        bool goes_on = false;
        for (size_t i = 0; i < rows; i++) {
            scout *r = &s->scouts[i];
            goes_on |= r->past - r->end > 1;
            s->x[i] = value_at(r->past - r->end > 1 ? next_trial(r, trials) : r->end);
        }
        if (!goes_on)
            return;
        look(s);
        for (size_t i = 0; i < rows; i++) {
            scout *r = &s->scouts[i];
            if (r->past - r->end > 1)
                *(r->seen == r->sides ? &r->end : &r->past) = place_of(s->x[i]);
        }
    }
}

static void begin_piece(search *s, size_t i, double from)
{
    nd_partition *p = &s->b->partitions[i];
    s->has_failed |= !nd_reserve(&p->pieces, &p->capacity, p->count + 1, sizeof *p->pieces);
    if (!s->has_failed)
        p->pieces[p->count++] = (nd_piece){from, true};
    s->scouts[i].doubts = 0;
    if (p->count > ND_MOST_PIECES)
        p->count = 0, s->scouts[i].is_open = false;
}

static void cut(search *s, size_t i)
{
    scout *r = &s->scouts[i];
    nd_partition *p = &s->b->partitions[i];
    double x = value_at(r->at);
    r->slivers = x - value_at(r->since) < SLIVER * nd_min(r->width, fabs(x)) ? r->slivers + 1 : 0;
    r->leap = r->slivers > MOST_SLIVERS ? 2 * (r->leap + r->at - r->since) : 0;
    r->leap = r->leap < r->last - r->at ? r->leap : r->last - r->at;
    r->since = r->at += r->leap;
    begin_piece(s, i, x);
    if (r->leap > 0 && p->count > 0)
        p->pieces[p->count - 1].is_zero = false;
}

static void judge_trial(search *s, size_t i)
{
    scout *r = &s->scouts[i];
    nd_partition *p = &s->b->partitions[i];
    place width = r->end - r->at;
    double blind_width = r->is_endless ? fabs(s->x[i]) : r->width / BLIND_PARTS;
    bool is_short = width <= 1 || (r->doubts > MOST_DOUBTS && s->other[i] - s->x[i] <= blind_width);
    if (!r->is_smooth && !is_short) {
        r->doubts++;
        r->reach = width / 2;
        return;
    }
    p->pieces[p->count - 1].is_zero &= r->is_zero;
    r->is_open = r->end < r->last;
    r->at = r->past;
    if (r->past != r->end)
        cut(s, i);
    else if (r->reach < PLACE_OF_ZERO)
        r->reach *= 2;
}

/* Returns whether the range is infinite. */
static bool begin(search *s, size_t i, double a, double b)
{
    double low = nd_min(a, b), high = nd_max(a, b);
    scout *r = &s->scouts[i];
    s->b->partitions[i].count = 0;
    *r = (scout){.at = PLACE_OF_ZERO, .last = PLACE_OF_ZERO};
    if (!(a < b || b < a))
        return false;
    *r = (scout){.at = place_of(isinf(low) ? nd_min(-FARTHEST, high) : low),
                 .last = place_of(isinf(high) ? nd_max(FARTHEST, low) : high),
                 .reach = UINT64_MAX,
                 .width = high - low,
                 .is_open = true,
                 .is_endless = isinf(high - low)};
    r->since = r->at;
    begin_piece(s, i, low);
    return r->is_endless;
}

/* Most ranges have no break, which one enclosure shows. */
static bool is_all_smooth(search *s)
{
    for (size_t i = 0; i < s->b->rows; i++)
        s->x[i] = value_at(s->scouts[i].at), s->other[i] = value_at(s->scouts[i].last);
    enclose(s);
    for (size_t i = 0; i < s->b->rows; i++)
        if (s->scouts[i].is_open && !s->scouts[i].is_smooth)
            return false;
    for (size_t i = 0; !s->has_failed && i < s->b->rows; i++)
        if (s->scouts[i].is_open)
            s->b->partitions[i].pieces->is_zero = s->scouts[i].is_zero;
    return true;
}

static void sweep(search *s, const double *from, const double *to)
{
    size_t rows = s->b->rows;
    bool is_endless = false;
    for (size_t i = 0; i < rows; i++)
        is_endless |= begin(s, i, from[i], to[i]);
    if (is_all_smooth(s))
        return;
    if (is_endless)
        trim(s, true), trim(s, false);
    for (bool goes_on = true; goes_on && !(s->has_failed |= nd_must_halt());) {
        bracket(s);
        for (size_t i = 0; i < rows; i++)
            s->x[i] = value_at(s->scouts[i].at), s->other[i] = value_at(s->scouts[i].end);
        enclose(s);
        goes_on = false;
        for (size_t i = 0; !s->has_failed && i < rows; i++) {
            if (s->scouts[i].is_open)
                judge_trial(s, i);
            goes_on |= s->scouts[i].is_open;
        }
    }
}

bool nd_find_breaks(nd_breaks *b, const double *from, const double *to)
{
    if (!b->partitions)
        return true;
    nd_scratch scratch = {0};
    search s = {b, nd_scratch_take(&scratch, b->rows, sizeof(scout)), nd_scratch_doubles(&scratch, b->rows),
                nd_scratch_doubles(&scratch, b->rows), false};
    s.has_failed = scratch.failed;
    if (!s.has_failed)
        sweep(&s, from, to);
    nd_scratch_free(&scratch);
    return !s.has_failed;
}

void nd_feed_breaks(nd_breaks *b, size_t first_input, const nd_view *values, size_t count)
{
    for (size_t k = 0; b->partitions && k < count; k++) {
        nd_program_set(&b->program, first_input + k, values[k].values);
        nd_bound_input(&b->enclosure, first_input + k, values[k].values, values[k].values);
    }
}

static void list_outputs(nd_breaks *b, nd_graph *body, nd_id f)
{
    nd_id x = body->inputs[0];
    bool *reads_x = nd_find_dependents(body, &x, 1), *needed = nd_find_needed(body, &f, 1);
    b->outputs = nd_graph_allocate(body, 1 + (size_t)f * (1 + 2 * ND_MOST_GAPS), sizeof *b->outputs);
    nd_id *broken = nd_graph_allocate(body, body->count, sizeof *broken);
    for (nd_id id = x; broken && id <= f; id++)
        if (reads_x[id - x] && needed[id] && nd_break_of(&body->nodes[id]) &&
            (b->rows == 1 || nd_shape_of(body, id).rows == b->rows))
            broken[b->sides++] = id;
    if (broken && b->sides > 0) {
        nd_id *sides = b->outputs + 1, *gaps = sides + b->sides;
        *b->outputs = nd_expand(body, f, b->rows, 1);
        for (size_t k = 0; k < b->sides; k++) {
            sides[k] = nd_side_of(body, body->nodes[broken[k]]);
            b->gaps += (size_t)nd_gaps_of(body, body->nodes[broken[k]], sides[k], gaps + b->gaps);
        }
        nd_id *slopes = memcpy(gaps + b->gaps, gaps, b->gaps * sizeof *gaps);
        nd_sweep_forward(body, &(nd_seed){x, ND_ONE}, 1, slopes, b->gaps);
        for (size_t k = 0; k < b->gaps; k++)
            slopes[k] = nd_expand_like(body, slopes[k], gaps[k]);
    }
    free(reads_x);
    free(needed);
    free(broken);
}

bool nd_open_breaks(nd_breaks *b, nd_closure *closure)
{
    nd_graph *body = &closure->body;
    *b = (nd_breaks){.rows = nd_size_of(body, body->inputs[0])};
    list_outputs(b, body, *closure->results);
    if (b->sides == 0 || body->failed)
        return !body->failed;
    if (nd_program_compile(&b->program, body, b->outputs + 1, b->sides + 2 * b->gaps) &&
        nd_open_enclosure(&b->enclosure, body, b->outputs, 1 + b->sides))
        b->partitions = calloc(b->rows, sizeof *b->partitions);
    return b->partitions;
}

void nd_close_breaks(nd_breaks *b)
{
    for (size_t i = 0; b->partitions && i < b->rows; i++)
        free(b->partitions[i].pieces);
    free(b->partitions);
    free(b->outputs);
    nd_program_free(&b->program);
    nd_close_enclosure(&b->enclosure);
    *b = (nd_breaks){0};
}
