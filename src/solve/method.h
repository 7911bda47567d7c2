/* method.h: an algorithm is a small table of functions. The driver owns limits, history and the decision to stop. */
#ifndef ND_METHOD_H
#define ND_METHOD_H

#include "solve/evaluator.h"

typedef struct nd_run nd_run;

/* What the driver calls back. A hook that fails stops the budget. */
typedef struct {
    void *context;
    /* After the start and after each iteration; or NULL. */
    void (*observe)(void *context, const nd_run *run);
    /* The learning rate for step number `step`, from 1. NULL where the user has no schedule. */
    double (*rate)(void *context, size_t step);
    /* Makes the function that of these rows, from 0; or of all rows, given NULL. */
    void (*select_rows)(void *context, const size_t *rows, size_t count);
} nd_hooks;

typedef struct {
    size_t max_iterations;
    double closeness;     /* stop once the rest of the way looks this short, in resolutions */
    double learning_rate; /* 0 where none is given */
    bool undamped;
    bool natural; /* roots: judge a step by the next Newton step, which no units of the equations can change */
    size_t memory;
    size_t samples, batch_size;
    uint64_t seed;
    bool relative;         /* trust regions: measure steps against the variables' sizes, not against curvature */
    double hessian_price;  /* trust region: in gradients, from which it is then updated; 0 for no updates */
    bool yields_at_bounds; /* trust region: stop once several steps have met bounds */
    bool scaled;           /* L-BFGS: start from an estimate of the Hessian's diagonal */
    bool measured;         /* BFGS: start from differences of the gradient, which no scale or collinearity misleads */
    double log_leash;      /* or 0: the iterations end once a logarithmic variable has moved this far */
    double bracket[2];     /* roots */
    struct nd_constraints *constraints; /* or NULL */
    bool cautious;                      /* interior point: keep close to the constraints */
    nd_hooks hooks;
} nd_settings;

struct nd_run {
    const nd_evaluator *f;
    const nd_problem *problem; /* that of f */
    const nd_settings *settings;
    nd_point point;
    nd_point trial; /* room for methods; nd_accept_trial swaps the two */
    size_t iteration;
    double step_size, step_norm;
    bool may_rise; /* set by a method whose values need not fall */
    void *state;
    nd_scratch scratch;
};

typedef struct {
    const char *name;
    /* Evaluates run->point and returns the method's state, from run->scratch. */
    void *(*start)(nd_run *run);
    /* ND_RUNNING after moving run->point; any other status leaves it where it was. */
    nd_status (*iterate)(nd_run *run);
    bool stops_itself; /* it knows better than the driver when it is close */
    bool finds_roots;
    bool is_constrained;         /* so a rising value is no sign of flight */
    void (*finish)(void *state); /* or NULL */
} nd_method;

const nd_method *nd_find_method(const char *name);

/* Runs from point->x, and leaves there the last point, or after an interruption the best. Returns why it stopped. */
nd_status nd_drive(const nd_evaluator *f, const nd_method *method, const nd_settings *settings, nd_point *point);

static inline nd_status nd_accept_trial(nd_run *run, double step_size)
{
    nd_point before = run->point;
    run->point = run->trial;
    run->trial = before;
    run->step_size = step_size;
    return ND_RUNNING;
}

/* Evaluates run->trial.x, for methods that take their step whatever it gives. */
nd_status nd_take_trial(nd_run *run, double step_size);

/* The user's learning rate for this step, or 0. */
static inline double nd_learning_rate(const nd_run *run, size_t step)
{
    const nd_hooks *hooks = &run->settings->hooks;
    return hooks->rate ? hooks->rate(hooks->context, step) : run->settings->learning_rate;
}

/* The BFGS update of an inverse Hessian, after which it maps y to s. Does nothing unless s'y > 0. */
void nd_bfgs_update(size_t n, double *inverse, const double *s, const double *y, double *work);

extern const nd_method nd_gradient_descent, nd_sgd, nd_adam, nd_cg_fletcher_reeves, nd_cg_polak_ribiere, nd_bfgs,
    nd_lbfgs, nd_lbfgsb, nd_newton, nd_trust_region, nd_levenberg_marquardt, nd_variable_projection, nd_trust_region_cg,
    nd_nelder_mead, nd_bisection, nd_brent, nd_newton_raphson;

#endif
