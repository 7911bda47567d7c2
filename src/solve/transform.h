/* transform.h: maps unconstrained search variables z to the user's parameters θ, and derivatives back.
 * Rounding never carries θ onto the edge of an open domain. */
#ifndef ND_TRANSFORM_H
#define ND_TRANSFORM_H

#include <stdbool.h>

#include "base/scratch.h"
#include "solve/domains.h"
#include "solve/function.h"

typedef struct {
    nd_domain domain;
    size_t size; /* in parameters */
} nd_block;

typedef struct {
    nd_function inner; /* of θ */
    size_t residuals;
    const nd_block *blocks;
    size_t block_count, variables, parameters;
    bool identity;
    double *theta, *gradient, *direction, *product;
    struct nd_pulled_pattern {
        nd_pattern *inner, *outer; /* the last that was asked for, and the same in z */
    } patterns[2];                 /* of a Hessian, and of a Jacobian */
    double *work;                  /* for the rules of the largest joint block, and for their input and output */
    nd_scratch scratch;
} nd_transform;

/* Keeps `blocks`. False when memory runs out. */
bool nd_transform_init(nd_transform *transform, nd_function inner, const nd_block *blocks, size_t count);
void nd_transform_free(nd_transform *transform);

/* The inner function as one of z. */
nd_function nd_transformed(nd_transform *transform);

/* Sets a flag for each variable: whether it is on a log or logit scale. */
void nd_mark_logarithmic(const nd_transform *transform, bool *flags);
/* Gives this value to every variable that is not simply its parameter. */
void nd_fill_open_domains(const nd_transform *transform, double value, double *z);

void nd_to_parameters(const nd_transform *transform, const double *z, double *theta);
void nd_to_variables(const nd_transform *transform, const double *theta, double *z);
/* The pattern of ∂θ/∂z, for the caller to release; NULL where it has over `most` entries, or memory runs out. */
nd_pattern *nd_transform_pattern(const nd_transform *transform, size_t most);
/* dθ = (∂θ/∂z) dz */
void nd_push_forward(const nd_transform *transform, const double *theta, const double *dz, double *dtheta);
/* The gradient in θ from that in z; along a simplex, its entries sum to zero. */
void nd_gradient_in_parameters(const nd_transform *transform, const double *theta, const double *in_z,
                               double *in_theta);
/* product += sign × (Σ_k ∂f/∂θ_k ∇²θ_k) direction: the transform's own share of the Hessian in z. */
void nd_add_bending(const nd_transform *transform, const double *theta, const double *gradient_in_z, double sign,
                    const double *direction, double *product);

#endif
