/* elementwise.h: every element-by-element operation. A new one is one row here. */
#ifndef ND_ELEMENTWISE_H
#define ND_ELEMENTWISE_H

#include <math.h>

#include "linalg/special.h"

/* X(NAME, name in Lua, operands, kernel, value of the doubles a, b and c, derivatives...)
 *
 * The kernel is LOOP (the compiler vectorises it), VECTOR (kernels.c has a SIMD form) or CACHED (dear, so a
 * repeated argument is computed once). The derivatives, one per operand, are graph expressions in the operands
 * A, B, C and the result Y: K(number) is a constant, F(NAME, ...) an operation, and partials.c defines the rest.
 * TIMES is the product of derivative rules, in which zero times anything is zero. */
// clang-format off
#define ND_ELEMENTWISE(X) \
    X(COPY,     "copy",     1, LOOP,   a,                               K(1)) \
    X(ADD,      "add",      2, LOOP,   a + b,                           K(1), K(1)) \
    X(SUB,      "sub",      2, LOOP,   a - b,                           K(1), K(-1)) \
    X(MUL,      "mul",      2, LOOP,   a * b,                           B, A) \
    X(TIMES,    "times",    2, LOOP,   ((a == 0) | (b == 0)) ? 0 : a * b, B, A) \
    X(DIV,      "div",      2, LOOP,   a / b,                           INVERSE(B), MINUS(F(TIMES, Y, INVERSE(B)))) \
    X(NEG,      "neg",      1, LOOP,   -a,                              K(-1)) \
    X(SQUARE,   "square",   1, LOOP,   a * a,                           F(TIMES, K(2), A)) \
    X(SQRT,     "sqrt",     1, LOOP,   sqrt(a),                         F(DIV, K(0.5), Y)) \
    X(POW,      "pow",      2, VECTOR, pow(a, b),                       F(TIMES, B, F(POW, A, F(SUB, B, K(1)))), \
                                                                        F(TIMES, Y, F(LOG, F(WHERE, A, A, K(1))))) \
    X(EXP,      "exp",      1, VECTOR, exp(a),                          Y) \
    X(EXPM1,    "expm1",    1, LOOP,   expm1(a),                        F(EXP, A)) \
    X(LOG,      "log",      1, VECTOR, log(a),                          INVERSE(A)) \
    X(LOG1P,    "log1p",    1, VECTOR, log1p(a),                        INVERSE(F(ADD, K(1), A))) \
    X(LOG2,     "log2",     1, LOOP,   log2(a),                         F(DIV, K(M_LOG2E), A)) \
    X(LOG10,    "log10",    1, LOOP,   log10(a),                        F(DIV, K(M_LOG10E), A)) \
    X(SIGMOID,  "sigmoid",  1, VECTOR, nd_sigmoid(a),                   F(TIMES, Y, F(SUB, K(1), Y))) \
    X(SOFTPLUS, "softplus", 1, VECTOR, nd_softplus(a),                  F(SIGMOID, A)) \
    X(LOGADDEXP, "logaddexp", 2, VECTOR, nd_logaddexp(a, b),            F(SIGMOID, F(SUB, A, B)), F(SIGMOID, F(SUB, B, A))) \
    X(SIN,      "sin",      1, VECTOR, sin(a),                          F(COS, A)) \
    X(COS,      "cos",      1, VECTOR, cos(a),                          MINUS(F(SIN, A))) \
    X(TAN,      "tan",      1, LOOP,   tan(a),                          F(ADD, K(1), F(SQUARE, Y))) \
    X(ASIN,     "asin",     1, LOOP,   asin(a),                         INVERSE(F(COS, Y))) \
    X(ACOS,     "acos",     1, LOOP,   acos(a),                         MINUS(INVERSE(F(SIN, Y)))) \
    X(ATAN,     "atan",     2, LOOP,   atan2(a, b),                     OVER_SQUARES(B), MINUS(OVER_SQUARES(A))) \
    X(SINH,     "sinh",     1, LOOP,   sinh(a),                         F(COSH, A)) \
    X(COSH,     "cosh",     1, LOOP,   cosh(a),                         F(SINH, A)) \
    X(TANH,     "tanh",     1, LOOP,   tanh(a),                         F(SUB, K(1), F(SQUARE, Y))) \
    X(ERF,      "erf",      1, LOOP,   erf(a),                          BELL(M_2_SQRTPI, A)) \
    X(ERFC,     "erfc",     1, LOOP,   erfc(a),                         BELL(-M_2_SQRTPI, A)) \
    X(LGAMMA,   "lgamma",   1, CACHED, nd_lgamma(a),                    DIGAMMA(A)) \
    X(POLYGAMMA, "polygamma", 2, CACHED, nd_polygamma(a, b),            F(POLYGAMMA, A, F(ADD, B, K(1))), K(0)) \
    X(LOG1P_RATIO, "log1p_ratio", 1, CACHED, nd_log1p_ratio(a, 0),      F(LOG1P_RATIO_N, A, K(1))) \
    X(LOG1P_RATIO_N, NULL,  2, CACHED, nd_log1p_ratio(a, b),            F(LOG1P_RATIO_N, A, F(ADD, B, K(1))), K(0)) \
    X(EXPM1_RATIO, "expm1_ratio", 1, CACHED, nd_expm1_ratio(a, 0),      F(EXPM1_RATIO_N, A, K(1))) \
    X(EXPM1_RATIO_N, NULL,  2, CACHED, nd_expm1_ratio(a, b),            F(EXPM1_RATIO_N, A, F(ADD, B, K(1))), K(0)) \
    X(HYPOT,    "hypot",    2, CACHED, hypot(a, b),                     F(TIMES, A, INVERSE(Y)), F(TIMES, B, INVERSE(Y))) \
    /* The real and imaginary parts of functions of a + ib. */ \
    X(LOG_RE,   "log_re",   2, CACHED, nd_complex_log(a, b),            OVER_SQUARES(A), OVER_SQUARES(B)) \
    X(SQRT_RE,  "sqrt_re",  2, CACHED, nd_complex_sqrt(a, b, false),    ROOT_SLOPE(SQRT_RE), ROOT_SLOPE(SQRT_IM)) \
    X(SQRT_IM,  "sqrt_im",  2, CACHED, nd_complex_sqrt(a, b, true),     MINUS(ROOT_SLOPE(SQRT_IM)), ROOT_SLOPE(SQRT_RE)) \
    X(TANH_RE,  "tanh_re",  2, CACHED, nd_complex_tanh(a, b, false),    TANH_SLOPE_RE, MINUS(TANH_SLOPE_IM)) \
    X(TANH_IM,  "tanh_im",  2, CACHED, nd_complex_tanh(a, b, true),     TANH_SLOPE_IM, TANH_SLOPE_RE) \
    X(ABS,      "abs",      1, LOOP,   fabs(a),                         F(SIGN, A)) \
    X(MIN,      "min",      2, LOOP,   ((a <= b) | (a != a)) ? a : b,   F(LESS_EQUAL, A, B), F(LESS, B, A)) \
    X(MAX,      "max",      2, LOOP,   ((a >= b) | (a != a)) ? a : b,   F(LESS_EQUAL, B, A), F(LESS, A, B)) \
    X(SIGN,     "sign",     1, LOOP,   a > 0 ? 1 : a < 0 ? -1 : a,      K(0)) \
    X(SHIFT,    "shift",    1, LOOP,   fabs(a) < INFINITY ? a : 0,      K(0)) /* of logsumexp, where it cancels */ \
    X(SCALE,    "scale",    2, LOOP,   nd_safe_scale(a, b),             K(0), K(0)) /* where it cancels too */ \
    X(FLOOR,    "floor",    1, LOOP,   floor(a),                        K(0)) \
    X(CEIL,     "ceil",     1, LOOP,   ceil(a),                         K(0)) \
    X(FMOD,     "fmod",     2, LOOP,   fmod(a, b),                      K(1), MINUS(QUOTIENT)) \
    X(MOD,      "mod",      2, LOOP,   nd_modulo(a, b),                 K(1), MINUS(QUOTIENT)) \
    X(LESS,     "less",     2, LOOP,   a < b ? 1. : 0.,                 K(0), K(0)) \
    X(LESS_EQUAL, "less_equal", 2, LOOP, a <= b ? 1. : 0.,              K(0), K(0)) \
    X(EQUAL,    "equal",    2, LOOP,   a == b ? 1. : 0.,                K(0), K(0)) \
    X(NOT_EQUAL, "not_equal", 2, LOOP, a != b ? 1. : 0.,                K(0), K(0)) \
    /* The user's comparisons, which a missing operand leaves undecided. */ \
    X(LESS_OR_NAN, "less",  2, LOOP,   ((a != a) | (b != b)) ? NAN : a < b ? 1. : 0., K(0), K(0)) \
    X(LESS_EQUAL_OR_NAN, "less_equal", 2, LOOP, ((a != a) | (b != b)) ? NAN : a <= b ? 1. : 0., K(0), K(0)) \
    X(EQUAL_OR_NAN, "equal", 2, LOOP,  ((a != a) | (b != b)) ? NAN : a == b ? 1. : 0., K(0), K(0)) \
    X(NOT_EQUAL_OR_NAN, "not_equal", 2, LOOP, ((a != a) | (b != b)) ? NAN : a != b ? 1. : 0., K(0), K(0)) \
    X(WHERE,    "where",    3, LOOP,   a != a ? a : a != 0 ? b : c,     K(0), F(NOT_EQUAL, A, K(0)), \
                                                                        F(EQUAL, A, K(0))) \
    X(NORMAL_TAIL, "log_normal_cdf", 1, LOOP, nd_log_normal_cdf(a),     NORMAL_HAZARD) \
    X(GAMMA_TAIL, "log_gamma_tail", 3, CACHED, nd_log_gamma_tail(a, b, c, 0), \
      SAME(GAMMA_TAIL_X), SAME(GAMMA_TAIL_S), K(0)) \
    X(GAMMA_TAIL_X, NULL,   3, CACHED, nd_log_gamma_tail_slope(a, b, c), \
      TAIL_BEND(F(SUB, POWER_SLOPE(B, A), K(1))), GAMMA_MIXED, K(0)) \
    X(GAMMA_TAIL_S, NULL,   3, CACHED, nd_log_gamma_tail(a, b, c, 1),   GAMMA_MIXED, SAME(GAMMA_TAIL_SS), K(0)) \
    X(GAMMA_TAIL_SS, NULL,  3, CACHED, nd_log_gamma_tail(a, b, c, 2),   GAMMA_MIXED_TWICE, SAME(GAMMA_TAIL_SSS), K(0)) \
    X(GAMMA_TAIL_SSS, NULL, 3, CACHED, nd_log_gamma_tail(a, b, c, 3),   K(NAN), K(NAN), K(0)) \
    X(BETA_TAIL, "log_beta_cdf", 3, CACHED, nd_log_beta_cdf(a, b, c, 0, 0), \
      SAME(BETA_TAIL_X), SAME(BETA_TAIL_A), SAME(BETA_TAIL_B)) \
    X(BETA_TAIL_X, NULL,    3, CACHED, nd_log_beta_cdf_slope(a, b, c), \
      TAIL_BEND(F(SUB, POWER_SLOPE(B, BETA_X), POWER_SLOPE(C, BETA_Y))), BETA_MIXED_A, BETA_MIXED_B) \
    X(BETA_TAIL_A, NULL,    3, CACHED, nd_log_beta_cdf(a, b, c, 1, 0), \
      BETA_MIXED_A, SAME(BETA_TAIL_AA), SAME(BETA_TAIL_AB)) \
    X(BETA_TAIL_B, NULL,    3, CACHED, nd_log_beta_cdf(a, b, c, 0, 1), \
      BETA_MIXED_B, SAME(BETA_TAIL_AB), SAME(BETA_TAIL_BB)) \
    X(BETA_TAIL_AA, NULL,   3, CACHED, nd_log_beta_cdf(a, b, c, 2, 0), \
      BETA_MIXED_AA, SAME(BETA_TAIL_AAA), SAME(BETA_TAIL_AAB)) \
    X(BETA_TAIL_AB, NULL,   3, CACHED, nd_log_beta_cdf(a, b, c, 1, 1), \
      BETA_MIXED_AB, SAME(BETA_TAIL_AAB), SAME(BETA_TAIL_ABB)) \
    X(BETA_TAIL_BB, NULL,   3, CACHED, nd_log_beta_cdf(a, b, c, 0, 2), \
      BETA_MIXED_BB, SAME(BETA_TAIL_ABB), SAME(BETA_TAIL_BBB)) \
    X(BETA_TAIL_AAA, NULL,  3, CACHED, nd_log_beta_cdf(a, b, c, 3, 0),  K(NAN), K(NAN), K(NAN)) \
    X(BETA_TAIL_AAB, NULL,  3, CACHED, nd_log_beta_cdf(a, b, c, 2, 1),  K(NAN), K(NAN), K(NAN)) \
    X(BETA_TAIL_ABB, NULL,  3, CACHED, nd_log_beta_cdf(a, b, c, 1, 2),  K(NAN), K(NAN), K(NAN)) \
    X(BETA_TAIL_BBB, NULL,  3, CACHED, nd_log_beta_cdf(a, b, c, 0, 3),  K(NAN), K(NAN), K(NAN)) \
    X(NORMAL_QUANTILE, "normal_quantile", 1, CACHED, nd_normal_quantile(a), \
      F(TIMES, K(sqrt(2 * M_PI)), F(EXP, F(MUL, K(0.5), F(SQUARE, Y))))) \
    X(GAMMA_QUANTILE, "gamma_quantile", 3, CACHED, nd_gamma_quantile(a, b, c), \
      GAMMA_MOVES(INVERSE(A)), GAMMA_MOVES(MINUS(F(GAMMA_TAIL_S, Y, B, C))), K(0)) \
    X(BETA_QUANTILE, "beta_quantile_logit", 3, CACHED, nd_beta_quantile_logit(a, b, c), \
      BETA_MOVES(INVERSE(A)), BETA_MOVES(MINUS(AT_LOGIT(BETA_TAIL_A))), BETA_MOVES(MINUS(AT_LOGIT(BETA_TAIL_B)))) \
    ND_BESSEL_ROWS(X, J, "besselj") ND_BESSEL_ROWS(X, I, "besseli") ND_BESSEL_ROWS(X, I_SCALED, "besseli_scaled") \
    ND_BESSEL_ROWS(X, Y, "bessely") ND_BESSEL_ROWS(X, K, "besselk") ND_BESSEL_ROWS(X, K_SCALED, "besselk_scaled") \
    ND_VOIGT_ROWS(X, "voigt", 0, 1, 2) ND_VOIGT_ROWS(X, NULL, 1, 2, 3) ND_VOIGT_ROWS(X, NULL, 2, 3, 4) \
    ND_VOIGT_ROWS(X, NULL, 3, 4, 5) ND_VOIGT_ROWS(X, NULL, 4, 5, 6) ND_VOIGT_ROWS(X, NULL, 5, 6, BEYOND) \
    ND_VOIGT_ROWS(X, NULL, 6, BEYOND, BEYOND) \
    X(VOIGT_RE_BEYOND, NULL, 3, CACHED, a * NAN,                        K(NAN), K(NAN), K(NAN)) \
    X(VOIGT_IM_BEYOND, NULL, 3, CACHED, a * NAN,                        K(NAN), K(NAN), K(NAN))

/* The operands are the order and x, and in the second row a count of derivatives. */
#define ND_BESSEL_ROWS(X, KIND, name) \
    X(BESSEL_##KIND, name, 2, CACHED, nd_bessel(ND_##KIND, a, b, 0), \
      F(BESSEL_##KIND##_N, A, B, K(1)), F(BESSEL_##KIND##_N, A, B, K(ND_BESSEL_IN_X))) \
    X(BESSEL_##KIND##_N, NULL, 3, CACHED, nd_bessel(ND_##KIND, a, b, c), \
      F(BESSEL_##KIND##_N, A, B, F(ADD, C, K(1))), F(BESSEL_##KIND##_N, A, B, F(ADD, C, K(ND_BESSEL_IN_X))), K(0))

/* The n-th derivative of the complex profile, which is analytic in x + iγ and diffuses in σ² / 2. */
#define ND_VOIGT_ROWS(X, name, n, next, after_next) \
    X(VOIGT_RE_##n, name, 3, CACHED, nd_voigt(a, b, c, n, false), \
      SAME(VOIGT_RE_##next), F(TIMES, B, SAME(VOIGT_RE_##after_next)), MINUS(SAME(VOIGT_IM_##next))) \
    X(VOIGT_IM_##n, NULL, 3, CACHED, nd_voigt(a, b, c, n, true), \
      SAME(VOIGT_IM_##next), F(TIMES, B, SAME(VOIGT_IM_##after_next)), SAME(VOIGT_RE_##next))
// clang-format on

enum {
    ND_NOT_BY_ELEMENT,
#define ND_ENUMERATE(NAME, ...) ND_##NAME,
    ND_ELEMENTWISE(ND_ENUMERATE)
#undef ND_ENUMERATE
        ND_ELEMENTWISE_COUNT
};

typedef struct {
    const char *name; /* NULL where only derivative rules use it */
    int operands;
    double (*value)(double a, double b, double c);
} nd_elementwise;

extern const nd_elementwise nd_elementwise_table[ND_ELEMENTWISE_COUNT];

#endif
