#include "linalg/elementwise.h"

#include <stddef.h>

#define DEFINE_VALUE(NAME, name, operands, kernel, value, ...)  \
    static double value_of_##NAME(double a, double b, double c) \
    {                                                           \
        (void)b, (void)c;                                       \
        return value;                                           \
    }
ND_ELEMENTWISE(DEFINE_VALUE)

#define ROW(NAME, name, operands, ...) [ND_##NAME] = {name, operands, value_of_##NAME},
const nd_elementwise nd_elementwise_table[ND_ELEMENTWISE_COUNT] = {ND_ELEMENTWISE(ROW)};
