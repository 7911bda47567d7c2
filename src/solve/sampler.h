/* sampler.h: one output of a function, sampled around a point and never outside the bounds; and its rounding noise. */
#ifndef ND_SAMPLER_H
#define ND_SAMPLER_H

#include "solve/budget.h"

typedef enum { ND_OF_VALUE, ND_OF_GRADIENT, ND_OF_RESIDUALS, ND_OUTPUT_KINDS } nd_output;

typedef struct {
    nd_metered f;
    nd_output kind;
    size_t size; /* of the output */
    const double *x, *base;
    double *at;         /* equals x between uses */
    double *near, *far; /* room for two outputs */
    nd_scratch scratch; /* for the caller to free, also after a failure */
} nd_sampler;

/* Keeps x, and `base`, the output there. False when memory runs out. */
bool nd_open_sampler(nd_sampler *sampler, const nd_metered *f, nd_output kind, const double *x, const double *base);
/* The output at sampler->at. False where it is not finite. */
bool nd_sample(const nd_sampler *sampler, double *out);

/* The norm of the output's rounding noise near x: at least its last bit. */
double nd_measure_noise(nd_sampler *sampler);
/* The same, for a caller who knows steps that change the output and yet stay clear of its features. */
double nd_measure_noise_over(nd_sampler *sampler, const double *steps);

#endif
