/* Chandrupatla's method (1997): inverse quadratic interpolation where three points show it to be safe, and otherwise
 * bisection. Unlike Brent's, a turn of it needs no branch, so the rows share vector registers. */
#include <float.h>

#include "base/buffer.h"
#include "base/halt.h"
#include "calculus/clones.h"
#include "calculus/rows.h"
#include "linalg/vector.h"

/* Bisection crosses the range of doubles in so many turns. */
enum { MOST_TURNS = 2200 };
/* A root at 0 has no last bit to stop at. */
static const double SMALLEST_SHARE = DBL_EPSILON * DBL_EPSILON;
/* Across a jump, the rise stays as it was when the bracket was so many times its final width. So it does in rounding
 * noise, which is below this share of the values at the ends. */
static const double STILL_WIDE = 1e6, NOISE_SHARE = 1e-9;

/* `newest` and `other` bracket the root. */
typedef struct {
    double *newest, *other, *f_newest, *f_other;
    double *trial, *f_trial;
    double *least_width, *wide_rise, *noise;
} brackets;

static inline double resolution(double x, double least_width)
{
    return 2 * DBL_EPSILON * fabs(x) + least_width;
}

/* Takes in the trials and chooses the next. A closed row tries its newest point again, which changes nothing. */
ND_ALSO_FOR_AVX2 static double turn(brackets s, size_t rows)
{
    double open = 0;
#pragma omp simd reduction(+ : open)
    for (size_t i = 0; i < rows; i++) {
        double a = s.trial[i], fa = s.f_trial[i];
        double newest = s.newest[i], f_newest = s.f_newest[i], other = s.other[i], f_other = s.f_other[i];
        bool same_side = (fa > 0) == (f_newest > 0);
        double b = same_side ? other : newest, fb = same_side ? f_other : f_newest;
        double c = same_side ? newest : other, fc = same_side ? f_newest : f_other;
        double width = b - a, step = resolution(fabs(fa) < fabs(fb) ? a : b, s.least_width[i]);

        /* With ξ = (a - b) / (c - b) and Φ = (fa - fb) / (fc - fb), it is safe if Φ² < ξ and (1 - Φ)² < 1 - ξ. */
        double xi = width / (b - c), over_far = 1 / (fc - fb), phi = (fa - fb) * over_far;
        double quadratic = fa * over_far * (width * (fc / (fa - fb)) + (c - a) * (fb / (fc - fa)));
        bool is_safe = (phi * phi < xi) & ((1 - phi) * (1 - phi) < 1 - xi) & (fabs(quadratic) < INFINITY);
        double length = is_safe ? fabs(quadratic) : fabs(width) / 2;
        length = length < step ? step : length > fabs(width) - step ? fabs(width) - step : length;

        bool is_open = (fabs(width) > 2 * step) & (fabs(fa) > 0) & (a != newest);
        double wide_rise = s.wide_rise[i];
        s.wide_rise[i] = fabs(width) > STILL_WIDE * step ? fabs(fa - fb) : wide_rise;
        s.newest[i] = a, s.f_newest[i] = fa, s.other[i] = b, s.f_other[i] = fb;
        s.trial[i] = is_open ? a + copysign(length, width) : a;
        open += is_open ? 1. : 0.;
    }
    return open;
}

static inline bool changes_sign(double first, double second)
{
    return ((first <= 0) & (second >= 0)) | ((first >= 0) & (second <= 0));
}

ND_ALSO_FOR_AVX2 static void begin(brackets s, size_t rows)
{
#pragma omp simd
    for (size_t i = 0; i < rows; i++) {
        double a = s.newest[i], b = s.other[i], fa = s.f_newest[i], fb = s.f_other[i];
        s.least_width[i] = SMALLEST_SHARE * nd_min(1, fabs(b - a)) + DBL_MIN;
        s.wide_rise[i] = fabs(fa - fb);
        s.noise[i] = NOISE_SHARE * nd_max(fabs(fa) < INFINITY ? fabs(fa) : 0, fabs(fb) < INFINITY ? fabs(fb) : 0);
        s.newest[i] = fb == 0 ? b : a, s.f_newest[i] = fb == 0 ? 0 : fa;
        s.trial[i] = fb == 0 ? b : (changes_sign(fa, fb) & (fa != 0)) ? (a + b) / 2 : a;
    }
}

/* Gives the better end of each bracket, or NaN; returns the count of those. */
ND_ALSO_FOR_AVX2 static double finish(brackets s, size_t rows, double *roots)
{
    double failures = 0;
#pragma omp simd reduction(+ : failures)
    for (size_t i = 0; i < rows; i++) {
        double a = s.newest[i], b = s.other[i], fa = s.f_newest[i], fb = s.f_other[i];
        bool is_continuous = (fabs(fa - fb) < s.wide_rise[i] / 2) | (nd_min(fabs(fa), fabs(fb)) <= s.noise[i]);
        bool is_root = ((fa == 0) | (changes_sign(fa, fb) & is_continuous)) & (fabs(a - b) < INFINITY);
        roots[i] = !is_root ? NAN : fabs(fb) < fabs(fa) ? b : a;
        failures += is_root ? 0. : 1.;
    }
    return failures;
}

static void report_failure(brackets s, size_t i, nd_rows_report *report)
{
    double fa = s.f_newest[i], fb = s.f_other[i];
    nd_fault fault = isnan(fa) || isnan(fb) || !isfinite(s.newest[i] - s.other[i]) ? ND_FAULT_UNDEFINED
                     : changes_sign(fa, fb)                                        ? ND_FAULT_SINGULAR
                                                                                   : ND_FAULT_NO_SIGN_CHANGE;
    nd_report_row(report, fault, i, isnan(fb) ? s.other[i] : s.newest[i]);
}

static bool evaluate(const nd_rows_function *f, const double *x, double *values, nd_rows_report *report)
{
    report->calls++;
    return !nd_must_halt() && f->evaluate(f->context, x, values);
}

static bool narrow(const nd_rows_function *f, brackets s, nd_rows_report *report)
{
    if (!evaluate(f, s.newest, s.f_newest, report) || !evaluate(f, s.other, s.f_other, report))
        return false;
    begin(s, f->rows);
    do {
        if (!evaluate(f, s.trial, s.f_trial, report))
            return false;
    } while (turn(s, f->rows) > 0 && report->calls < MOST_TURNS);
    return true;
}

nd_rows_report nd_find_roots(const nd_rows_function *f, const double *a, const double *b, double *roots)
{
    nd_rows_report report = {0};
    size_t n = f->rows;
    nd_buffer *memory = nd_buffer_new(sizeof(brackets) / sizeof(double *) * n * sizeof(double));
    if (!memory)
        return (nd_rows_report){.fault = ND_FAULT_GAVE_UP};
    double *m = memory->data;
    brackets s = {m, m + n, m + 2 * n, m + 3 * n, m + 4 * n, m + 5 * n, m + 6 * n, m + 7 * n, m + 8 * n};
    nd_copy(n, a, s.newest);
    nd_copy(n, b, s.other);
    report.fault = narrow(f, s, &report) ? ND_FAULT_NONE : ND_FAULT_GAVE_UP;
    if (!report.fault && finish(s, n, roots) > 0)
        for (size_t i = 0; !report.fault && i < n; i++)
            if (isnan(roots[i]))
                report_failure(s, i, &report);
    nd_buffer_release(memory);
    return report;
}
