/* Progress is measured by Newton's decrement g'H⁻¹g: the squared distance to the mode, in standard deviations. */
#include "marginal/mode.h"

#include "base/halt.h"
#include "linalg/vector.h"

enum { MOST_STEPS = 300, MOST_SHORTENINGS = 40, MOST_DOUBLINGS = 8, MOST_DOUBTS = 4 };
/* Short steps in a row that gain little. More are allowed where H is not definite, since a saddle is left slowly. */
enum { MOST_IDLE_STEPS = 5, MOST_IDLE_STEPS_BY_A_SADDLE = 30 };
/* Decrements: arrival, for each effect; the most that noise may leave; and the most that values may fail to show. */
static const double ARRIVED = 1e-24, NEAR = 1e-8, HIDDEN_BY_NOISE = 1e-3;
/* An old factor serves while each step shrinks the decrement by the first. A new one that cannot manage the second has
 * met the noise. */
static const double OLD_FACTOR_GAINS = 1e-3, NEW_FACTOR_GAINS = 0.25;
/* Armijo's share of the promised decrease; the factor of a shorter try; and the share of the slope that a whole step
 * must leave for a longer one, as it does far up an exponential. */
static const double SUFFICIENT = 1e-4, SHORTER = 0.25, STILL_STEEP = 0.25;
/* A last step of under this share of an effect cannot change H. A longer one may change a pivot by the second share. */
static const double NEGLIGIBLE_STEP = 1e-6, SAME_PIVOT = 0.05;
/* A culprit has at least this share of the greatest part in the decrement. */
static const double GUILTY_SHARE = 0.01;

enum { VALUE, GRADIENT, GUARDS, OUTPUTS };

void nd_open_mode(nd_mode *m, nd_curvature *curvature, nd_elimination *plan)
{
    nd_joint *joint = curvature->joint;
    *m = (nd_mode){.joint = joint, .at = nd_new_pair(joint)};
    double **vectors[] = {&m->gradient, &m->culprits, &m->step, &m->trial, &m->trial_gradient, &m->pivots};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        *vectors[k] = nd_scratch_doubles(&joint->scratch, joint->effects);
    nd_open_precision(&m->precision, curvature, plan);
    m->program = nd_compile_joint(joint, (nd_id[OUTPUTS]){joint->value, joint->gradient, joint->guards}, OUTPUTS);
}

double nd_joint_value(nd_mode *m, const double *u)
{
    if (nd_must_halt() || !nd_run_at(m->joint, m->program, (nd_pair){m->at.theta, (double *)u}))
        return NAN;
    double value = *m->program->output[VALUE];
    return isfinite(value) && nd_all_finite(m->joint->effects, m->program->output[GRADIENT]) ? value : NAN;
}

/* The value a multiple of the step away, and the rate at which it falls there. */
typedef struct {
    double value, descent;
} trial;

static trial try_step(nd_mode *m, double multiple)
{
    size_t q = m->joint->effects;
    nd_step(q, m->at.u, -multiple, m->step, m->trial);
    trial t = {nd_joint_value(m, m->trial), NAN};
    if (!isnan(t.value)) {
        nd_copy(q, m->program->output[GRADIENT], m->trial_gradient);
        t.descent = nd_dot(q, m->trial_gradient, m->step);
    }
    return t;
}

static bool accept(nd_mode *m, trial t)
{
    if (isnan(t.value))
        return false;
    m->value = t.value;
    nd_copy(m->joint->effects, m->trial, m->at.u);
    nd_copy(m->joint->effects, m->trial_gradient, m->gradient);
    return true;
}

/* Returns the decrement. The step is to be subtracted. */
static double find_step(nd_mode *m)
{
    nd_copy(m->joint->effects, m->gradient, m->step);
    nd_divide_by_precision(&m->precision, m->step);
    return nd_dot(m->joint->effects, m->gradient, m->step);
}

static void go_on_while_steep(nd_mode *m, trial t, double decrement)
{
    for (int k = 0; k < MOST_DOUBLINGS && t.descent > (k == 0 ? STILL_STEEP * decrement : 0); k++) {
        t = try_step(m, ldexp(1, k));
        if (!(t.value < m->value))
            return;
        accept(m, t);
    }
}

static bool search_line(nd_mode *m, double decrement, int most_tries)
{
    double multiple = 1;
    for (int tries = 0; tries < most_tries; tries++, multiple *= SHORTER) {
        trial t = try_step(m, multiple);
        bool is_lower = t.value < m->value - SUFFICIENT * multiple * decrement;
        if (!is_lower && !(decrement < HIDDEN_BY_NOISE && fabs(t.descent) < decrement / 2))
            continue;
        accept(m, t);
        if (tries == 0 && decrement > HIDDEN_BY_NOISE)
            go_on_while_steep(m, t, decrement);
        return true;
    }
    return false;
}

static nd_mode_outcome blame_movers(nd_mode *m)
{
    size_t q = m->joint->effects;
    for (size_t j = 0; j < q; j++)
        m->culprits[j] = m->gradient[j] * m->step[j];
    double least = GUILTY_SHARE * nd_max_abs(q, m->culprits);
    for (size_t j = 0; j < q; j++)
        m->culprits[j] = !(fabs(m->culprits[j]) < least);
    return ND_MODE_ELUSIVE;
}

/* Steps with the factor at hand, for as long as they gain so much that a new one is not worth its cost. */
static void coast(nd_mode *m, double last)
{
    double arrived = ARRIVED * (double)m->joint->effects;
    while (m->precision.shift == 0) {
        double decrement = find_step(m);
        if (!(decrement > arrived && decrement < OLD_FACTOR_GAINS * last) || !search_line(m, decrement, 1))
            return;
        last = decrement;
    }
}

/* Comes to rest, with the factor and the step of that point. */
static nd_mode_outcome descend(nd_mode *m)
{
    double last = INFINITY;
    for (int steps = 0, idle = 0; steps < MOST_STEPS; steps++) {
        if (!nd_refresh_precision(&m->precision, m->at))
            return steps == 0 ? ND_MODE_NOT_FINITE : blame_movers(m);
        double decrement = find_step(m);
        bool is_near = decrement < NEAR;
        if (decrement <= ARRIVED * (double)m->joint->effects || (is_near && decrement > NEW_FACTOR_GAINS * last))
            return ND_AT_MODE;
        idle = decrement < HIDDEN_BY_NOISE && decrement > NEW_FACTOR_GAINS * last ? idle + 1 : 0;
        if (idle > (m->precision.shift > 0 ? MOST_IDLE_STEPS_BY_A_SADDLE : MOST_IDLE_STEPS))
            break;
        if (!search_line(m, decrement, is_near ? 1 : MOST_SHORTENINGS))
            return is_near ? ND_AT_MODE : blame_movers(m);
        coast(m, last = decrement);
    }
    return blame_movers(m);
}

/* The decrement vanishes on the way to infinity too, and at a point without curvature. H then keeps changing. */
static bool has_steady_curvature(nd_mode *m)
{
    size_t q = m->joint->effects;
    bool is_steady = true;
    for (size_t j = 0; j < q; j++) {
        is_steady &= fabs(m->step[j]) <= NEGLIGIBLE_STEP * fabs(m->at.u[j]);
        m->pivots[j] = nd_pivot_of(&m->precision, j);
    }
    if (is_steady || !accept(m, try_step(m, 1)))
        return true;
    bool is_definite = is_steady = nd_refresh_precision(&m->precision, m->at) && m->precision.shift == 0;
    for (size_t j = 0; is_definite && j < q; j++) {
        m->culprits[j] = fabs(nd_pivot_of(&m->precision, j) / m->pivots[j] - 1) > SAME_PIVOT;
        is_steady &= m->culprits[j] == 0;
    }
    return is_steady;
}

/* A start of zeros can be a saddle by symmetry. */
static bool leave_saddle(nd_mode *m)
{
    if (!nd_flag_failed_pivots(&m->precision, m->culprits))
        return false;
    for (size_t j = 0; j < m->joint->effects; j++)
        m->step[j] = -m->culprits[j] * fabs(nd_probe_entry(0, j)) * m->precision.scales[j];
    return accept(m, try_step(m, 1));
}

static nd_mode_outcome settle(nd_mode *m)
{
    coast(m, INFINITY);
    for (int doubts = 0; doubts < MOST_DOUBTS; doubts++) {
        nd_mode_outcome outcome = descend(m);
        if (outcome != ND_AT_MODE || (m->precision.shift == 0 && has_steady_curvature(m)))
            return outcome;
        if (m->precision.shift > 0 && !leave_saddle(m))
            break;
    }
    return ND_MODE_LEVEL;
}

nd_mode_outcome nd_find_mode(nd_mode *m)
{
    nd_fill(m->joint->effects, 0, m->step);
    nd_fill(m->joint->effects, 0, m->culprits);
    nd_mode_outcome outcome = accept(m, try_step(m, 0)) ? settle(m) : ND_MODE_NOT_FINITE;
    if (nd_must_halt() || !nd_run_at(m->joint, m->program, m->at))
        return ND_MODE_NOT_FINITE;
    return *m->program->output[GUARDS] != 0 ? ND_MODE_OFF_RECORD : outcome;
}
