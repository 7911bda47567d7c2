/* Turns the derivative columns of elementwise.h into nodes. */
#include "ops/ops.h"

#define A (node.in[0])
#define B (node.in[1])
#define C (node.in[2])
#define Y id
#define K(number) nd_number(graph, number)
#define F(...) APPLY(__VA_ARGS__, ND_ZERO, ND_ZERO, ND_ZERO)
#define APPLY(NAME, a, b, c, ...) nd_map(graph, ND_##NAME, a, b, c)

#define SAME(NAME) F(NAME, A, B, C)
#define MINUS(x) F(TIMES, K(-1), x)
#define INVERSE(x) F(DIV, K(1), x)
#define SQUARES(x, y) F(ADD, F(SQUARE, x), F(SQUARE, y))
/* x / (A² + B²), where neither square may overflow. */
#define SCALED(x) F(MUL, x, F(SCALE, A, B))
#define OVER_SQUARES(x) SCALED(F(DIV, SCALED(x), SQUARES(SCALED(A), SCALED(B))))
#define DIGAMMA(x) F(POLYGAMMA, x, K(0))
#define TRIGAMMA(x) F(POLYGAMMA, x, K(1))
#define BELL(height, x) F(TIMES, K(height), F(EXP, F(NEG, F(SQUARE, x))))
/* The whole number of times that B was taken from A. */
#define QUOTIENT F(FLOOR, F(ADD, F(DIV, F(SUB, A, Y), B), K(0.5)))

/* For w = √z, the slope is conj(w) / 2|z|; for w = tanh z, it is 1 - w². */
#define ROOT_SLOPE(PART) F(DIV, F(PART, A, B), F(MUL, K(2), F(HYPOT, A, B)))
#define TANH_SLOPE_RE F(ADD, F(SUB, K(1), F(SQUARE, F(TANH_RE, A, B))), F(SQUARE, F(TANH_IM, A, B)))
#define TANH_SLOPE_IM F(TIMES, K(-2), F(MUL, F(TANH_RE, A, B), F(TANH_IM, A, B)))

/* The slope of a log tail is the density over the tail. Far out, their logs are too large to subtract, and the
 * asymptotic series of Mills's ratio takes over. */
#define NORMAL_NEAR F(EXP, F(SUB, F(SUB, F(MUL, K(-0.5), F(SQUARE, A)), K(0.5 * log(2 * M_PI))), Y))
#define NORMAL_FAR F(SUB, F(DIV, K(-1), F(ADD, A, F(DIV, K(2), F(ADD, A, F(DIV, K(3), A))))), A)
#define NORMAL_HAZARD F(WHERE, F(LESS, A, K(-100)), NORMAL_FAR, NORMAL_NEAR)

/* That slope changes by itself times the change in the log density less that in the log tail. */
#define TAIL_BEND(density_slope) F(TIMES, Y, F(SUB, density_slope, Y))
#define POWER_SLOPE(shape, x) F(TIMES, F(SUB, shape, K(1)), INVERSE(x))
/* So too in a shape, where the change is its score. Twice, it is the product of two scores plus the change in one. */
#define MIXED_TWICE(TAIL, first, second, change) F(TIMES, SAME(TAIL), F(ADD, F(TIMES, first, second), change))
#define GAMMA_SCORE F(SUB, F(SUB, F(LOG, A), DIGAMMA(B)), SAME(GAMMA_TAIL_S))
#define GAMMA_MIXED F(TIMES, SAME(GAMMA_TAIL_X), GAMMA_SCORE)
#define GAMMA_MIXED_TWICE MIXED_TWICE(GAMMA_TAIL_X, GAMMA_SCORE, GAMMA_SCORE, MINUS(F(ADD, TRIGAMMA(B), Y)))
/* A negative A stands for 1 + A. */
#define BETA_SIDE(if_negative, otherwise) F(WHERE, F(LESS, A, K(0)), if_negative, otherwise)
#define BETA_X BETA_SIDE(F(ADD, K(1), A), A)
#define BETA_Y BETA_SIDE(MINUS(A), F(SUB, K(1), A))
/* digamma(s + t) - digamma(s), which for large s is all rounding unless it comes from the asymptotic series. */
#define DIGAMMA_RISE(s, t) \
    F(WHERE, F(LESS, K(1e5), s), F(LOG1P, F(DIV, t, F(SUB, s, K(0.5)))), F(SUB, DIGAMMA(F(ADD, s, t)), DIGAMMA(s)))
#define BETA_SCORE(logarithm, s, t, tail_slope) F(SUB, F(ADD, logarithm, DIGAMMA_RISE(s, t)), tail_slope)
#define SCORE_A BETA_SCORE(BETA_SIDE(F(LOG1P, A), F(LOG, A)), B, C, SAME(BETA_TAIL_A))
#define SCORE_B BETA_SCORE(BETA_SIDE(F(LOG, MINUS(A)), F(LOG1P, MINUS(A))), C, B, SAME(BETA_TAIL_B))
#define BETA_MIXED_A F(TIMES, SAME(BETA_TAIL_X), SCORE_A)
#define BETA_MIXED_B F(TIMES, SAME(BETA_TAIL_X), SCORE_B)
#define BETA_MIXED_TWICE(first, second, own) \
    MIXED_TWICE(BETA_TAIL_X, first, second, F(SUB, F(SUB, TRIGAMMA(F(ADD, B, C)), own), Y))
#define BETA_MIXED_AA BETA_MIXED_TWICE(SCORE_A, SCORE_A, TRIGAMMA(B))
#define BETA_MIXED_AB BETA_MIXED_TWICE(SCORE_A, SCORE_B, K(0))
#define BETA_MIXED_BB BETA_MIXED_TWICE(SCORE_B, SCORE_B, TRIGAMMA(C))

/* A quantile moves by what the log tail must gain, over that tail's slope. */
#define GAMMA_MOVES(gain) F(DIV, gain, F(GAMMA_TAIL_X, Y, B, C))
#define AT_LOGIT(NAME) F(NAME, F(WHERE, F(LESS, Y, K(0)), F(SIGMOID, Y), F(NEG, F(SIGMOID, F(NEG, Y)))), B, C)
#define BETA_MOVES(gain) F(DIV, gain, F(MUL, AT_LOGIT(BETA_TAIL_X), F(MUL, F(SIGMOID, Y), F(SIGMOID, F(NEG, Y)))))

#define PICK(first, second, third, ...) k == 0 ? (first) : k == 1 ? (second) : (third)
#define DEFINE_RULE(NAME, name, operands, kernel, value, ...)  \
    static nd_id rule_##NAME(nd_graph *graph, nd_id id, int k) \
    {                                                          \
        const nd_node node = graph->nodes[id];                 \
        (void)node;                                            \
        return PICK(__VA_ARGS__, ND_ZERO, ND_ZERO, ND_ZERO);   \
    }
ND_ELEMENTWISE(DEFINE_RULE) // NOLINT(bugprone-branch-clone): operands may share a rule

nd_id nd_partial(nd_graph *graph, nd_id id, int k)
{
#define LIST_RULE(NAME, ...) [ND_##NAME] = rule_##NAME,
    static nd_id (*const rules[])(nd_graph *, nd_id, int) = {ND_ELEMENTWISE(LIST_RULE)};
    return rules[graph->nodes[id].operation.code](graph, id, k);
}
