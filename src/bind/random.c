/* Seeded random numbers: GSL's distributions over SplitMix64, since GSL's generators keep only 32 bits of a seed. */
#include <gsl/gsl_randist.h>
#include <string.h>

#include "bind/value.h"
#include "linalg/vector.h"

static const char CLASS[] = "nadir.generator";

static uint64_t next_bits(void *state)
{
    return nd_mix(*(uint64_t *)state += 0x9E3779B97F4A7C15U);
}

static unsigned long next_integer(void *state)
{
    return next_bits(state) >> 32;
}

static double next_uniform(void *state)
{
    return ((double)(next_bits(state) >> 12) + 0.5) * 0x1p-52;
}

static const gsl_rng_type SPLITMIX = {"splitmix64", UINT32_MAX, 0, sizeof(uint64_t), NULL, next_integer, next_uniform};

static void push_generator(lua_State *L, uint64_t state)
{
    *(uint64_t *)lua_newuserdatauv(L, sizeof state, 0) = state;
    luaL_setmetatable(L, CLASS);
}

/* core.generator(seed, stream) */
static int l_generator(lua_State *L)
{
    push_generator(L, nd_mix(nd_mix((uint64_t)luaL_checkinteger(L, 1)) + (uint64_t)luaL_optinteger(L, 2, 0)));
    return 1;
}

/* generator:state() -> a whole number */
static int l_state(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer) * (const uint64_t *)luaL_checkudata(L, 1, CLASS));
    return 1;
}

/* generator:copy() */
static int l_copy(lua_State *L)
{
    push_generator(L, *(const uint64_t *)luaL_checkudata(L, 1, CLASS));
    return 1;
}

/* GSL counts in 32 bits, and from about this shape the test in its gamma draw is lost to rounding. */
static const double LARGE = 2e9;

/* The Cornish-Fisher expansion of a sum of `size` terms with the variance 1 and this third moment, less its mean. The
 * next term moves probabilities by about 1 / size. */
static double skewed_deviation(const gsl_rng *rng, double size, double third_moment)
{
    double z = gsl_ran_gaussian_ziggurat(rng, 1);
    return sqrt(size) * z + third_moment * (z * z - 1) / 6;
}

static double draw_gamma(const gsl_rng *rng, double shape)
{
    return shape <= LARGE ? gsl_ran_gamma(rng, shape, 1) : shape + skewed_deviation(rng, shape, 2);
}

/* Gamma(a) is Gamma(a + 1) U^(1/a), which underflows where a is small. */
static double draw_log_gamma(const gsl_rng *rng, double shape)
{
    double boost = shape < 1 ? log(gsl_rng_uniform(rng)) / shape : 0;
    return boost + log(draw_gamma(rng, shape < 1 ? shape + 1 : shape));
}

static double draw_poisson(const gsl_rng *rng, double mean)
{
    if (mean <= LARGE)
        return gsl_ran_poisson(rng, mean);
    return isinf(mean) ? mean : round(mean + skewed_deviation(rng, mean, 1));
}

/* The middle one of n uniform numbers has a beta distribution, and settles half of them. */
static double draw_binomial(const gsl_rng *rng, double size, double prob)
{
    double successes = 0;
    while (size > LARGE && prob > 0 && prob < 1) {
        double rank = ceil(size / 2), below = draw_gamma(rng, rank);
        double middle = below / (below + draw_gamma(rng, size - rank + 1));
        if (middle <= prob)
            successes += rank, size -= rank, prob = (prob - middle) / (1 - middle);
        else
            size = rank - 1, prob /= middle;
    }
    return successes + (size > LARGE ? size * prob : gsl_ran_binomial(rng, prob, (unsigned)size));
}

/* Scaling a uniform number favours some of n values by n / 2^52, so wide ranges use rejection. */
static double draw_integer(const gsl_rng *rng, int64_t low, int64_t high)
{
    uint64_t values = (uint64_t)(high - low) + 1, bits;
    if (values <= (uint64_t)1 << 32)
        return (double)low + floor(gsl_rng_uniform(rng) * (double)values);
    do
        bits = next_bits(rng->state);
    while (bits < -values % values);
    return (double)(low + (int64_t)(bits % values));
}

enum { UNIFORM, NORMAL, GAMMA, LOG_GAMMA, POISSON, BINOMIAL, INTEGER };

/* NaN outside the domain, where GSL might never return. */
static double draw(const gsl_rng *rng, int kind, double a, double b)
{
    switch (kind) {
    case UNIFORM: return gsl_rng_uniform(rng);
    case NORMAL: return gsl_ran_gaussian_ziggurat(rng, 1);
    case GAMMA: return a > 0 && isfinite(a) ? draw_gamma(rng, a) : NAN;
    case LOG_GAMMA: return a > 0 && isfinite(a) ? draw_log_gamma(rng, a) : NAN;
    case POISSON: return a >= 0 ? draw_poisson(rng, a) : NAN;
    case BINOMIAL: return a >= 0 && a <= 0x1p53 && b >= 0 && b <= 1 ? draw_binomial(rng, a, b) : NAN;
    default: return a >= -0x1p53 && a <= b && b <= 0x1p53 ? draw_integer(rng, (int64_t)a, (int64_t)b) : NAN;
    }
}

/* generator:draw(kind, count, a, b) -> a vector; a and b are numbers, or vectors of that length */
static int l_draw(lua_State *L)
{
    static const char *const kinds[] = {"uniform", "normal",   "gamma",   "log_gamma",
                                        "poisson", "binomial", "integer", NULL};
    const gsl_rng rng = {&SPLITMIX, luaL_checkudata(L, 1, CLASS)};
    int kind = luaL_checkoption(L, 2, NULL, kinds);
    size_t count = nd_check_count(L, 3, "the number of draws");
    double numbers[2] = {0};
    const nd_array *vectors[2] = {NULL};
    for (int k = 0; k < 2 && !lua_isnoneornil(L, 4 + k); k++) {
        if (lua_type(L, 4 + k) == LUA_TNUMBER || nd_test_recorded(L, 4 + k))
            numbers[k] = nd_check_plain_number(L, 4 + k, "a random draw");
        else if (nd_entries(vectors[k] = nd_check_data(L, 4 + k, "a random draw")) != count)
            nd_fail(L, "%d draws cannot take their parameter from %s", (int)count, nd_describe(L, vectors[k]));
    }
    double *out = nd_values(nd_new_array(L, count, 1, false));
    for (size_t i = 0; i < count; i++)
        out[i] = draw(&rng, kind, vectors[0] ? nd_values(vectors[0])[i] : numbers[0],
                      vectors[1] ? nd_values(vectors[1])[i] : numbers[1]);
    return 1;
}

/* core.hash(text) -> 64 bits, to tell one problem's data from another's */
static int l_hash(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        hash = nd_mix(hash ^ word);
    }
    lua_pushinteger(L, (lua_Integer)hash);
    return 1;
}

void nd_open_random(lua_State *L)
{
    static const luaL_Reg methods[] = {{"draw", l_draw}, {"state", l_state}, {"copy", l_copy}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"generator", l_generator}, {"hash", l_hash}, {NULL, NULL}};
    nd_new_class(L, CLASS, methods);
    nd_add_functions(L, functions);
}
