/* The constants are the paper's. */
#include "constraints/filter.h"

#include <float.h>

#include "linalg/vector.h"

static const double SMALL_SHARE = 1e-4;
static const double GAIN_IN_VIOLATION = 1e-5, GAIN_IN_VALUE = 1e-8, ARMIJO = 1e-8;
static const double POWER_OF_SLOPE = 2.3, POWER_OF_VIOLATION = 1.1, MARGIN_OF_LENGTH = 0.05;
static const double ROUNDING = 10 * DBL_EPSILON, SHORTEST = 1e-12;

nd_filter nd_new_filter(double violation, double reach)
{
    double size = nd_max(1, violation);
    return (nd_filter){.small_violation = SMALL_SHARE * size, .greatest_violation = reach * size};
}

static bool improves_on(nd_standing old, nd_standing next)
{
    return next.violation < (1 - GAIN_IN_VIOLATION) * old.violation ||
           next.value - old.value <= ROUNDING * fabs(old.value) - GAIN_IN_VALUE * old.violation;
}

/* Beyond this length, a step is there for the value's sake. */
static double switching_length(nd_standing from, double slope)
{
    return slope < 0 ? pow(from.violation, POWER_OF_VIOLATION) / pow(-slope, POWER_OF_SLOPE) : INFINITY;
}

bool nd_filter_admits(nd_filter *filter, nd_standing from, double slope, double length, nd_standing to)
{
    if (!(to.violation <= filter->greatest_violation) || !isfinite(to.value))
        return false;
    for (size_t k = 0; k < filter->count && k < ND_FILTER_SIZE; k++)
        if (!improves_on(filter->entries[k], to))
            return false;
    bool is_for_value = length > switching_length(from, slope);
    bool falls = to.value - from.value <= ARMIJO * length * slope + ROUNDING * fabs(from.value);
    if (is_for_value && from.violation <= filter->small_violation ? !falls : !improves_on(from, to))
        return false;
    if (!(is_for_value && falls))
        filter->entries[filter->count++ % ND_FILTER_SIZE] = from;
    return true;
}

double nd_shortest_step(const nd_filter *filter, nd_standing from, double slope)
{
    double length = slope < 0 ? nd_min(GAIN_IN_VIOLATION, GAIN_IN_VALUE * from.violation / -slope) : GAIN_IN_VIOLATION;
    if (from.violation <= filter->small_violation)
        length = nd_min(length, switching_length(from, slope));
    return nd_max(SHORTEST, MARGIN_OF_LENGTH * length);
}
