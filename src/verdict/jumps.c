/* Distances are in standard errors and values in units of the curvature, so that the errors assume t² / 2. The line is
 * cut into cells, and a jump is what the derivatives at a cell's ends leave unexplained of the change across it. */
#include "verdict/jumps.h"

#include "linalg/vector.h"

/* On each side: far enough for a truncated loss on some dozens of rows to show a dozen jumps. */
enum { CELLS = 36 };
static const double REACH = 6;
/* A share of the curvature that may go unseen; and a roughness of the value that may, out to the second distance. */
static const double TOLERATED = 0.1, ROUGHNESS = 0.1, NEAR = 2;
/* Jumps of random sign, as at a knot, seldom add up to this many times their root sum of squares; nor to the second
 * number of times, and to this share of the sum of their sizes. */
static const double BEYOND_CHANCE = 4, SUSPICIOUS = 2.7, ONE_SIDED = 0.9;
/* A rise like this is a penalty or the end of the domain, which says nothing of the errors. */
static const double WALL = 100;
/* In a cell halved this often, a jump of the value keeps more than this share, and a kink less. */
enum { HALVINGS_FOR_VALUE = 8, HALVINGS_FOR_SLOPE = 4 };
static const double KEPT_BY_JUMP = 1.0 / 32;
/* Differences are as short as noise allows, with this error in a curvature, and within these limits. */
static const double CURVATURE_ERROR = 0.01, SHORTEST = 1e-5, LONGEST = 1e-2;
/* A greater curvature suggests that a difference spans a jump, so it is tried again a little further on. */
static const double SUSPECT_CURVATURE = 4;
enum { MOST_SHIFTS = 2 };

typedef struct {
    const nd_evaluator *f;
    const nd_point *optimum;
    nd_error_axis axis;
    double spacing; /* of differences */
    nd_point at;
    double *product;
} line;

typedef struct {
    double t, value, slope, curvature;
} sample;

typedef struct {
    sample from, to;
} cell;

static bool move_to(line *l, double t)
{
    const nd_problem *problem = l->f->problem;
    nd_step(problem->n, l->optimum->x, t, l->axis.step, l->at.x);
    for (size_t i = 0; i < problem->n; i++)
        if (!(nd_lower_of(problem, i) <= l->at.x[i] && l->at.x[i] <= nd_upper_of(problem, i)))
            return false;
    return !nd_stopped(l->f);
}

static double rise_of(const line *l, double value)
{
    return (value - l->optimum->value) / l->axis.curvature;
}

static double rise_at(line *l, double t)
{
    return move_to(l, t) ? rise_of(l, nd_value_at(l->f, l->at.x)) : NAN;
}

static sample difference_at(line *l, double t)
{
    double h = l->spacing, before = rise_at(l, t - h), here = rise_at(l, t), after = rise_at(l, t + h);
    return (sample){t, here, (after - before) / (2 * h), (after - 2 * here + before) / (h * h)};
}

static sample sample_at(line *l, double t)
{
    if (l->axis.is_replayed && move_to(l, t)) {
        size_t n = l->f->problem->n;
        const double *step = l->axis.step;
        nd_evaluate(l->f, &l->at);
        nd_hessian_product(l->f, &l->at, step, l->product);
        return (sample){t, rise_of(l, l->at.value), nd_dot(n, step, l->at.gradient) / l->axis.curvature,
                        nd_dot(n, step, l->product) / l->axis.curvature};
    }
    sample best = difference_at(l, t);
    for (int shift = 1; shift <= MOST_SHIFTS && fabs(best.curvature) > SUSPECT_CURVATURE; shift++) {
        sample other = difference_at(l, t + 2 * shift * l->spacing);
        best = fabs(other.curvature) < fabs(best.curvature) ? other : best;
    }
    return best;
}

static bool is_usable(sample s)
{
    return s.value < WALL && isfinite(s.value + s.slope + s.curvature);
}

static double width_of(cell c)
{
    return c.to.t - c.from.t;
}

static double jump_of_slope(cell c)
{
    return c.to.slope - c.from.slope - width_of(c) * (c.from.curvature + c.to.curvature) / 2;
}

static double jump_of_value(cell c)
{
    return c.to.value - c.from.value - width_of(c) * (c.from.slope + c.to.slope) / 2;
}

/* The share of a cell's jump that is left after halving. Of a smooth bend, each halving leaves an eighth. */
static double share_kept(line *l, cell c, double jump(cell), int halvings)
{
    double whole = jump(c);
    for (int k = 0; k < halvings; k++) {
        sample middle = sample_at(l, (c.from.t + c.to.t) / 2);
        cell left = {c.from, middle}, right = {middle, c.to};
        c = fabs(jump(left)) > fabs(jump(right)) ? left : right;
    }
    return fabs(jump(c) / whole);
}

/* A smooth skew lifts one side by what it takes from the other. */
static bool follows_parabola(line *l)
{
    for (int k = 1; k <= 2; k++) {
        double t = k * NEAR / 2, ahead = rise_at(l, t) / (t * t / 2), behind = rise_at(l, -t) / (t * t / 2);
        if (!(fabs((ahead + behind) / 2 - 1) <= TOLERATED && fabs(ahead - behind) / 2 <= k * TOLERATED))
            return false;
    }
    return true;
}

typedef struct {
    double sum, sizes, squares, greatest;
    cell worst;
} tally;

static void count(tally *jumps, cell c, double jump)
{
    jumps->sum += jump;
    jumps->sizes += fabs(jump);
    jumps->squares += jump * jump;
    if (fabs(jump) > jumps->greatest) {
        jumps->greatest = fabs(jump);
        jumps->worst = c;
    }
}

static bool finds_jumps(line *l)
{
    tally slopes = {0}, values = {0};
    double length = 0;
    sample centre = sample_at(l, 0);
    for (int side = -1; side <= 1 && is_usable(centre); side += 2) {
        sample last = centre;
        for (int k = 1; k <= CELLS; k++) {
            sample next = sample_at(l, side * k * REACH / CELLS);
            if (!is_usable(next))
                break;
            cell c = side > 0 ? (cell){last, next} : (cell){next, last};
            count(&slopes, c, jump_of_slope(c));
            count(&values, c, fabs(last.t) < NEAR ? jump_of_value(c) : 0);
            length += width_of(c);
            last = next;
        }
    }
    if (sqrt(values.squares) > ROUGHNESS &&
        share_kept(l, values.worst, jump_of_value, HALVINGS_FOR_VALUE) > KEPT_BY_JUMP)
        return true;
    double chance = fabs(slopes.sum) > ONE_SIDED * slopes.sizes ? SUSPICIOUS : BEYOND_CHANCE;
    /* Even where a cell holds very many kinks, its worse half has half of them. */
    return fabs(slopes.sum) > nd_max(TOLERATED * length, chance * sqrt(slopes.squares)) &&
           share_kept(l, slopes.worst, jump_of_slope, HALVINGS_FOR_SLOPE) > ldexp(0.5, -HALVINGS_FOR_SLOPE);
}

bool nd_jumps_matter(const nd_evaluator *f, const nd_point *optimum, nd_error_axis axis)
{
    nd_scratch scratch = {0};
    line l = {f, optimum, axis, .at = nd_new_point(&scratch, f->problem->n),
              .product = nd_scratch_doubles(&scratch, f->problem->n)};
    bool matter = false;
    if (nd_have_memory(f->budget, &scratch) && !follows_parabola(&l)) {
        double noise = nd_noise(f, optimum->x, optimum->value) / axis.curvature;
        l.spacing = nd_max(sqrt(4 * noise / CURVATURE_ERROR), SHORTEST);
        /* In an exact fit, a standard error is itself rounding. */
        matter = l.spacing < LONGEST && finds_jumps(&l);
    }
    nd_scratch_free(&scratch);
    return matter;
}
