#include "io/number.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_DIGITS = 800, EXACT_DIGITS = 15, EXACT_POWER = 22, WORD_DIGITS = 19, WORD_POWER = 27 };

/* digits × 10^exponent */
typedef struct {
    char digits[MOST_DIGITS + 16];
    int count;
    long exponent;
    uint64_t value; /* of the digits, while they are few */
    bool any;
} decimal;

static bool is_digit(const char *at, const char *end)
{
    return at < end && *at >= '0' && *at <= '9';
}

static inline const char *read_digits(const char *at, const char *end, decimal *d, bool fraction)
{
    const char *first = at;
    int count = d->count;
    uint64_t value = d->value;
    long dropped = 0;
    for (; is_digit(at, end); at++) {
        value = 10 * value + (uint64_t)(*at - '0');
        d->digits[count] = *at;
        dropped += count == MOST_DIGITS;
        count += (count < MOST_DIGITS) & ((count > 0) | (*at != '0'));
    }
    d->any |= at > first;
    d->exponent += dropped - (fraction ? at - first : 0);
    d->count = count;
    d->value = value;
    return at;
}

/* The bytes of a mark of thousands, or 0. For a space, spreadsheets write a no-break one, wide or narrow. */
static size_t mark_at(const char *at, const char *end, char thousands)
{
    if (!thousands || at == end)
        return 0;
    if (thousands == ' ' && end - at >= 2 && memcmp(at, "\xC2\xA0", 2) == 0)
        return 2;
    if (thousands == ' ' && end - at >= 3 && memcmp(at, "\xE2\x80\xAF", 3) == 0)
        return 3;
    return *at == thousands;
}

/* NULL where the groups are not of three. */
static const char *read_whole_part(const char *at, const char *end, char thousands, decimal *d)
{
    const char *first = at;
    at = read_digits(at, end, d, false);
    if (mark_at(at, end, thousands) && (at == first || at - first > 3 || *first == '0'))
        return NULL;
    for (size_t mark; (mark = mark_at(at, end, thousands)) > 0;) {
        first = at + mark;
        at = read_digits(first, end, d, false);
        if (at - first != 3)
            return NULL;
    }
    return at;
}

/* Fortran's D comes with a point or a sign, which sets it apart from a code such as 1D2. */
static bool starts_exponent(const char *at, const char *end, bool has_point)
{
    if (*at == 'D' || *at == 'd')
        return has_point || (end - at > 1 && (at[1] == '+' || at[1] == '-'));
    return *at == 'e' || *at == 'E';
}

static const char *read_exponent(const char *at, const char *end, decimal *d)
{
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (!is_digit(at, end))
        return NULL;
    long power = 0;
    for (; is_digit(at, end); at++)
        power = power < 1000000 ? 10 * power + (*at - '0') : power;
    d->exponent += negative ? -power : power;
    return at;
}

/* value / 10^power. A quotient of over 62 bits, with a last bit for any remainder, rounds as the exact one does. */
static double divide_exactly(uint64_t value, int power)
{
    uint64_t fives = 1;
    for (int k = 0; k < power; k++)
        fives *= 5;
    int up = __builtin_clzll(value), down = __builtin_clzll(fives);
    __uint128_t dividend = (__uint128_t)(value << up) << 63;
    uint64_t quotient = (uint64_t)(dividend / (fives << down));
    quotient |= (__uint128_t)quotient * (fives << down) != dividend;
    return ldexp((double)quotient, down - up - 63 - power);
}

/* Few digits and a small power are both exact, so one operation rounds correctly (Clinger 1990). The rest go to
 * strtod in a form without a decimal point, which every locale reads alike. */
static double convert(decimal *d)
{
    static const double powers[EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (d->count == 0)
        return 0;
    if (d->count <= EXACT_DIGITS && labs(d->exponent) <= EXACT_POWER)
        return d->exponent < 0 ? (double)d->value / powers[-d->exponent] : (double)d->value * powers[d->exponent];
    if (d->count <= WORD_DIGITS && d->exponent <= 0 && d->exponent >= -WORD_POWER)
        return divide_exactly(d->value, (int)-d->exponent);
    snprintf(d->digits + d->count, sizeof d->digits - (size_t)d->count, "e%ld", d->exponent);
    return strtod(d->digits, NULL);
}

static bool spells(const char *at, const char *end, const char *word)
{
    return (size_t)(end - at) == strlen(word) && strncasecmp(at, word, strlen(word)) == 0;
}

bool nd_parse_number(const char *text, size_t length, nd_number_format format, double *number)
{
    static const char typeset_minus[] = "\xE2\x88\x92";
    const char *at = text, *end = text + length;
    double sign = 1;
    if (length > 3 && memcmp(at, typeset_minus, 3) == 0) {
        sign = -1;
        at += 3;
    } else if (length > 0) { /* without a branch, since signs cannot be predicted */
        sign = 1 - 2 * (*at == '-');
        at += (*at == '-') | (*at == '+');
    }
    if (!is_digit(at, end) && (spells(at, end, "inf") || spells(at, end, "infinity"))) {
        *number = sign * INFINITY;
        return true;
    }
    decimal d;
    d.count = 0, d.exponent = 0, d.value = 0, d.any = false;
    at = read_whole_part(at, end, format.thousands, &d);
    bool has_point = at && at < end && *at == format.decimal;
    if (has_point)
        at = read_digits(at + 1, end, &d, true);
    if (at && at < end && starts_exponent(at, end, has_point))
        at = read_exponent(at + 1, end, &d);
    if (at != end || !d.any)
        return false;
    *number = sign * convert(&d);
    return true;
}
