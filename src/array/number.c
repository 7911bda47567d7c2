#include "array/number.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_DIGITS = 800, EXACT_DIGITS = 15, EXACT_POWER = 22 };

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

static const char *read_digits(const char *at, const char *end, decimal *d, bool fraction)
{
    for (; is_digit(at, end); at++) {
        d->any = true;
        d->exponent += (d->count == MOST_DIGITS) - fraction;
        if (d->count < MOST_DIGITS && (d->count > 0 || *at != '0')) {
            d->digits[d->count++] = *at;
            d->value = 10 * d->value + (uint64_t)(*at - '0');
        }
    }
    return at;
}

/* NULL where the groups are not of three. */
static const char *read_whole_part(const char *at, const char *end, char thousands, decimal *d)
{
    const char *first = at;
    at = read_digits(at, end, d, false);
    if (thousands && at < end && *at == thousands && (at == first || at - first > 3 || *first == '0'))
        return NULL;
    while (thousands && at < end && *at == thousands) {
        first = at + 1;
        at = read_digits(first, end, d, false);
        if (at - first != 3)
            return NULL;
    }
    return at;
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
    if (length > 0 && (*at == '-' || *at == '+')) {
        sign = *at++ == '-' ? -1 : 1;
    } else if (length > 3 && memcmp(at, typeset_minus, 3) == 0) {
        sign = -1;
        at += 3;
    }
    if (!is_digit(at, end) && (spells(at, end, "inf") || spells(at, end, "infinity"))) {
        *number = sign * INFINITY;
        return true;
    }
    decimal d;
    d.count = 0, d.exponent = 0, d.value = 0, d.any = false;
    at = read_whole_part(at, end, format.thousands, &d);
    if (at && at < end && *at == format.decimal)
        at = read_digits(at + 1, end, &d, true);
    if (at && at < end && (*at == 'e' || *at == 'E'))
        at = read_exponent(at + 1, end, &d);
    if (at != end || !d.any)
        return false;
    *number = sign * convert(&d);
    return true;
}
