/* domains.h: the open domains. A joint one, whose entries constrain each other, has a table of rules here. */
#ifndef ND_DOMAINS_H
#define ND_DOMAINS_H

#include <float.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum {
    ND_FREE,        /* θ = z */
    ND_POSITIVE,    /* θ = exp z */
    ND_PROBABILITY, /* θ = 1 / (1 + exp -z) */
    ND_SIMPLEX,     /* θ = softmax(z, 0): one more parameter than variables */
    ND_ORDERED,     /* z is the first entry, and then the log of each gap */
    ND_COVARIANCE   /* θ is the lower triangle of U D U' by columns; z is U's, with log D for its unit diagonal */
} nd_domain;

/* As near as rounding may carry a parameter to an edge. */
#define ND_LEAST 1e-300
#define ND_GREATEST 1e300
#define ND_BELOW_ONE (1 - DBL_EPSILON / 2)

/* One block's parameters, with room for ND_DOMAIN_WORK times as many numbers. */
typedef struct {
    size_t size;
    const double *theta;
    double *work;
} nd_joint_point;
enum { ND_DOMAIN_WORK = 2 };

/* The rules are those of transform.h, for one block. No output may be an input. */
typedef struct {
    bool (*is_logarithmic)(size_t size, size_t variable);
    void (*to_parameters)(size_t size, const double *z, double *theta);
    void (*to_variables)(nd_joint_point at, double *z);
    void (*push_forward)(nd_joint_point at, const double *dz, double *dtheta);
    void (*pull_back)(nd_joint_point at, const double *in_theta, double *in_z);
    void (*gradient_in_parameters)(nd_joint_point at, const double *in_z, double *in_theta);
    void (*bending)(nd_joint_point at, const double *gradient_in_z, const double *direction, double *product);
} nd_joint_domain;

/* NULL for a domain that takes each entry alone. */
const nd_joint_domain *nd_joint_rules(nd_domain domain);

#endif
