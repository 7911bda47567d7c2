#include "marginal/adequacy.h"

#include "linalg/vector.h"

/* Probes err by little where there are many effects to average over, so there are about this many entries in all. */
enum { PROBED_ENTRIES = 1000, MOST_PROBES = 8 };
/* In standard deviations: the step of a second difference of H; the distance of another start; and that of one effect
 * between two modes that differ. */
static const double SHORT_STEP = 0.03, FAR_START = 4, DISTINCT = 0.01;
/* A mode that is lower by more than this in log density, in each block, holds under 5% of the mass. */
static const double SLIGHT_MODE = 3;

/* L'⁻¹ times random signs, which is exact where H is diagonal. */
static void draw_probe(const nd_laplace *l, uint64_t seed, double *probe)
{
    for (size_t j = 0; j < l->joint.effects; j++)
        probe[j] = copysign(1, nd_probe_entry(seed, j));
    nd_correlate(&l->mode.precision, probe);
}

/* With Z = H⁻¹ and sums over repeated indices, M lacks T₄ / 8 - T₃ / 12 - b'Z b / 2, where
 *
 *     T₄ = f_ijkl Z_ij Z_kl,   T₃ = f_ijk f_lmn Z_il Z_jm Z_kn,   b = ∇ ½ log det H.
 *
 * Along probes with the covariance Z, the mean second derivative of tr(Z H) is T₄, and that of log det H is T₄ - T₃. */
static double next_term(nd_laplace *l, size_t count, double *probes, double *entries)
{
    nd_mode *mode = &l->mode;
    nd_precision *h = &mode->precision;
    size_t q = l->joint.effects, size = nd_pattern_entries(l->curvature.pattern);
    nd_copy(size, h->matrix->entries, entries);
    for (size_t k = 0; k < count; k++)
        draw_probe(l, k, probes + k * q);
    nd_marginal_value(l, 1);
    nd_pull_back_marginal(l);
    nd_copy(q, l->slopes.u, mode->step);
    nd_divide_by_precision(h, mode->step);
    double skew = nd_dot(q, l->slopes.u, mode->step), log_determinant = nd_log_determinant(h), traces = 0, logs = 0;
    for (size_t k = 0; k < 2 * count; k++) {
        nd_step(q, mode->at.u, k % 2 ? -SHORT_STEP : SHORT_STEP, probes + k / 2 * q, mode->trial);
        if (!nd_refresh_precision(h, (nd_pair){mode->at.theta, mode->trial}) || h->shift != 0)
            return NAN;
        for (size_t e = 0; e < size; e++)
            traces += 2 * l->inverse[e] * (h->matrix->entries[e] - entries[e]);
        logs += nd_log_determinant(h) - log_determinant;
    }
    double unit = (double)count * SHORT_STEP * SHORT_STEP, t4 = traces / unit, t3 = (traces - logs) / unit;
    return t4 / 8 - t3 / 12 - skew / 2;
}

double nd_next_term(nd_laplace *l)
{
    size_t q = l->joint.effects, count = (size_t)nd_clamp((double)PROBED_ENTRIES / (double)q, 1, MOST_PROBES);
    nd_scratch scratch = {0};
    double *probes = nd_scratch_doubles(&scratch, count * q);
    double *entries = nd_scratch_doubles(&scratch, nd_pattern_entries(l->curvature.pattern));
    double term = scratch.failed ? NAN : next_term(l, count, probes, entries);
    l->joint.scratch.failed |= scratch.failed;
    nd_scratch_free(&scratch);
    l->is_current = false;
    return term;
}

/* Flags the effects in which the present mode differs from one with these scales, and counts their blocks. */
static size_t flag_differences(nd_laplace *l, const double *scales, double *flags, bool *differs)
{
    size_t blocks = 0;
    memset(differs, 0, l->blocks.count * sizeof *differs);
    for (size_t j = 0; j < l->joint.effects; j++) {
        flags[j] = fabs(l->mode.at.u[j] - l->last[j]) > DISTINCT * scales[j];
        blocks += flags[j] != 0 && !differs[l->blocks.of[j]];
        differs[l->blocks.of[j]] |= flags[j] != 0;
    }
    return blocks;
}

/* Independent blocks are judged one by one, and those that have not gained go back to the last mode. */
static double gain_by_block(nd_laplace *l, double *before, double *flags)
{
    const double *values = nd_block_values(&l->quadrature, l->last);
    nd_copy(values ? l->blocks.count : 0, values, before);
    const double *after = values ? nd_block_values(&l->quadrature, l->mode.at.u) : NULL;
    if (!after)
        return NAN;
    double gain = 0;
    for (size_t b = 0; b < l->blocks.count; b++)
        gain += nd_max(before[b] - after[b], 0);
    for (size_t j = 0; j < l->joint.effects; j++) {
        double loss = after[l->blocks.of[j]] - before[l->blocks.of[j]];
        flags[j] = flags[j] != 0 && loss < SLIGHT_MODE;
        l->mode.at.u[j] = loss < 0 ? l->mode.at.u[j] : l->last[j];
    }
    return nd_max_abs(l->joint.effects, flags) > 0 ? gain : NAN;
}

double nd_find_rival_mode(nd_laplace *l, double *flags)
{
    nd_mode *mode = &l->mode;
    size_t q = l->joint.effects;
    nd_scratch scratch = {0};
    double *probe = nd_scratch_doubles(&scratch, q), *scales = nd_scratch_doubles(&scratch, q);
    double *before = nd_scratch_doubles(&scratch, l->blocks.count);
    bool *differs = nd_scratch_take(&scratch, l->blocks.count, sizeof *differs);
    double value = mode->value, gain = NAN;
    if (!scratch.failed) {
        nd_copy(q, mode->precision.scales, scales);
        draw_probe(l, 0, probe);
    }
    /* Effects often enter by their square, so the last starts are mirror images: about 0, and about the first. */
    int starts = nd_max_abs(q, l->first) > 0 ? 4 : 3;
    for (int start = 0; start < starts && !scratch.failed && isnan(gain); start++) {
        for (size_t j = 0; j < q; j++)
            mode->at.u[j] = start >= 2 ? (start == 3 ? 2 * l->first[j] : 0) - l->last[j]
                                       : l->last[j] + (start == 0 ? FAR_START : -FAR_START) * probe[j];
        size_t blocks = nd_find_mode(mode) == ND_AT_MODE ? flag_differences(l, scales, flags, differs) : 0;
        if (blocks > 1 && nd_allows_quadrature(l))
            gain = gain_by_block(l, before, flags);
        else if (blocks > 0 && mode->value < value + SLIGHT_MODE * (double)blocks)
            gain = value - mode->value;
    }
    l->joint.scratch.failed |= scratch.failed;
    nd_scratch_free(&scratch);
    l->is_current = false;
    return gain;
}
