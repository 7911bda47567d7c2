/* sparse_frame.h: the formed part of a frame whose Hessian is sparse, for frame.c.
 *
 * The factor has its own order of elimination. The frame's order still runs from the best determined variable to the
 * least, so a shorter frame needs a new factor, which is made when it is first used. */
#ifndef ND_SPARSE_FRAME_H
#define ND_SPARSE_FRAME_H

#include "linalg/symmetric.h"
#include "verdict/frame.h"

/* A variable beyond the formed ones has a whole row. A frame tries to refine this many, and has room for twice that. */
enum { ND_MOST_REFINED = 32, ND_MOST_ROWS = 2 * ND_MOST_REFINED };

struct nd_sparse_frame {
    nd_symmetric *hessian; /* in the frame's units, with its factor */
    size_t factored;       /* the leading variables that the factor is of */
    double shift;          /* of its diagonal; 0 unless the frame had to be completed */
    double *weights, *vector;
    double *rows[ND_MOST_ROWS + 1];
    nd_scratch *scratch;
};

/* NULL when memory runs out. */
nd_sparse_frame *nd_sparse_frame_new(size_t n, nd_scratch *scratch);

/* As nd_frame_measure. */
bool nd_sparse_frame_measure(nd_frame *frame, nd_point *point);
/* Orders the included variables, and sets `formed` and its amplifications. */
void nd_sparse_frame_form(nd_frame *frame, const double *scales);
/* Where there is no room for rows for them all: forms every included variable that f curves in, with a shift that
 * makes their Hessian definite. False where there is room. */
bool nd_sparse_frame_force(nd_frame *frame);
/* Moves a formed variable to the last place among them, and drops any rows. */
void nd_sparse_frame_demote(nd_frame *frame, size_t at);

/* The row of the variable at a place beyond the formed ones, up to ND_MOST_ROWS beyond. */
double *nd_sparse_frame_row(const nd_frame *frame, size_t at);

/* Replace the frame's coordinates u by L⁻¹u, by L'⁻¹u, and by L'u. */
void nd_sparse_frame_solve(const nd_frame *frame, double *u);
void nd_sparse_frame_solve_transposed(const nd_frame *frame, double *u);
void nd_sparse_frame_apply_transposed(const nd_frame *frame, double *u);

#endif
