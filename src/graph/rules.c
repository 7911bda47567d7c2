/* Turns the derivative columns of elementwise.h into nodes. */
#include "graph/graph.h"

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
#define DIGAMMA(x) F(POLYGAMMA, x, K(0))
#define BELL(height, x) F(TIMES, K(height), F(EXP, F(NEG, F(SQUARE, x))))
/* The whole number of times that B was taken from A. */
#define QUOTIENT F(FLOOR, F(ADD, F(DIV, F(SUB, A, Y), B), K(0.5)))

/* The slope of a log tail is the density over the tail. */
#define HAZARD(log_density, log_tail) F(EXP, F(SUB, log_density, log_tail))
#define POWER_TERM(shape, logarithm) F(TIMES, F(SUB, shape, K(1)), logarithm)
#define NORMAL_HAZARD HAZARD(F(SUB, F(MUL, K(-0.5), F(SQUARE, A)), K(0.5 * log(2 * M_PI))), Y)
#define GAMMA_HAZARD F(TIMES, C, HAZARD(F(SUB, POWER_TERM(B, F(LOG, A)), F(ADD, A, F(LGAMMA, B))), SAME(GAMMA_TAIL)))
#define LOG_BETA F(SUB, F(ADD, F(LGAMMA, B), F(LGAMMA, C)), F(LGAMMA, F(ADD, B, C)))
#define BETA_HAZARD \
    HAZARD(F(SUB, F(ADD, POWER_TERM(B, F(LOG, A)), POWER_TERM(C, F(LOG1P, F(NEG, A)))), LOG_BETA), SAME(BETA_TAIL))
#define BETA_MIXED(logarithm, shape) \
    F(TIMES, BETA_HAZARD, F(SUB, F(ADD, logarithm, F(SUB, DIGAMMA(F(ADD, B, C)), DIGAMMA(shape))), Y))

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
#define LIST_RULE(NAME, ...) rule_##NAME,
    static nd_id (*const rules[])(nd_graph *, nd_id, int) = {ND_ELEMENTWISE(LIST_RULE)};
    return rules[graph->nodes[id].operation.code](graph, id, k);
}
