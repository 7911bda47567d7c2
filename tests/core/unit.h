/* unit.h: tests of the C core where Lua cannot reach. tests/test_core.lua runs each. */
#ifndef ND_UNIT_H
#define ND_UNIT_H

#include "ops/ops.h"

typedef struct {
    const char *name;
    void (*run)(const void *argument);
    const void *argument;
} unit_test;

/* Each list ends with an empty entry. */
extern const unit_test operation_tests[], graph_tests[];

void fail_unless(bool holds, const char *condition, const char *file, int line);
#define CHECK(condition) fail_unless(condition, #condition, __FILE__, __LINE__)

/* Whether two numbers agree to this share of their size, or of 1. */
bool is_close(double a, double b, double tolerance);

/* A constant of seeded numbers, of either sign and with sizes in [0.5, 1). */
nd_id random_constant(nd_graph *graph, uint64_t seed, size_t rows, size_t columns);
/* The values of a node, where the graph's first input is x. */
void evaluate_at(const nd_graph *graph, nd_id node, const double *x, double *values);
/* Checks every order of forward and reverse sweeps, up to the third derivative of a number, against differences. */
void check_derivatives(nd_graph *graph, nd_id number, const double *x);

#endif
