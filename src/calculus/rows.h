/* rows.h: many problems in one variable, solved side by side, so that each call of their function is on an array. */
#ifndef ND_ROWS_H
#define ND_ROWS_H

#include <stdbool.h>
#include <stddef.h>

#include "calculus/fault.h"

/* A stretch without a kink or a jump, up to the next. */
typedef struct {
    double from;
    bool is_zero; /* the function is, throughout */
} nd_piece;

/* The pieces of a range, rising. With none, they are not known. */
typedef struct {
    nd_piece *pieces;
    size_t count, capacity;
} nd_partition;

typedef struct {
    size_t rows;
    /* Entry i of `values` depends on x[i] alone. False to give up. */
    bool (*evaluate)(void *context, const double *x, double *values);
    void *context;
} nd_rows_function;

/* A row that fails gets NaN. This describes the first. */
typedef struct {
    nd_fault fault;
    size_t row;
    double x; /* where the trouble lies */
    size_t calls;
} nd_rows_report;

static inline void nd_report_row(nd_rows_report *report, nd_fault fault, size_t row, double x)
{
    if (!report->fault || (report->fault != ND_FAULT_GAVE_UP && row < report->row))
        *report = (nd_rows_report){fault, row, x, report->calls};
}

/* brackets.c: a root between a[i] and b[i], to the last bits. */
nd_rows_report nd_find_roots(const nd_rows_function *f, const double *a, const double *b, double *roots);

typedef struct {
    double tolerance; /* relative */
    /* For the derivative of an integrand. `values` then has room for the integrand itself after those rows, which shows
     * where to look; and the tolerance is relative to the integral of |f|, since a slope may well be 0. */
    bool is_derivative;
    const nd_partition *partitions; /* or NULL: by row, the pieces to take one by one */
    double mass_elsewhere;          /* for one piece: the integral of |f| over those before it, at least */
} nd_quadrature;

enum { ND_MOST_PANELS = 2000 }; /* of one piece */

/* quadrature.c: the integrals from a[i] to b[i], which may be infinite or reversed. No limit is evaluated. */
nd_rows_report nd_integrate(const nd_rows_function *f, nd_quadrature settings, const double *a, const double *b,
                            double *integrals);

#endif
