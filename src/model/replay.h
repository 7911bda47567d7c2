/* replay.h: a recorded function, which answers requests at any point where its guards hold.
 * Each kind of request is derived and compiled when it is first made. */
#ifndef ND_REPLAY_H
#define ND_REPLAY_H

#include "graph/program.h"
#include "model/pieces.h"
#include "solve/function.h"

typedef enum {
    ND_FOR_VALUE,
    ND_FOR_GRADIENT,
    ND_FOR_HESSIAN,
    ND_FOR_PRODUCT,
    ND_FOR_RESIDUALS,
    ND_FOR_JACOBIAN,
    ND_FOR_COLUMNS, /* of a small Jacobian, each derived along its own axis */
    ND_FOR_GAUSS_NEWTON,
    ND_FOR_WEIGHTED, /* the derivatives of Σ weight × residual */
    ND_FOR_ROUNDING,
    ND_FOR_STEPS,
    ND_FOR_PREMISES,
    ND_PURPOSES
} nd_purpose;

/* The first inputs of a replay's graph: two vectors of one length, and then any data. */
enum { ND_POINT_INPUT, ND_DIRECTION_INPUT, ND_DATA_INPUT };

typedef struct {
    nd_graph graph;
    nd_id point, direction;
    nd_id value, guards;
    nd_id premises;            /* 0 for the data that it serves */
    size_t recorded_nodes;     /* before any derivative */
    bool has_own_residuals;    /* they are its output */
    nd_id residuals, gradient; /* ND_NONE where there are none, or none yet */
    nd_id weighted_gradient;   /* the same; its weights are an input that comes with it */
    size_t weights_input;
    nd_kinks kinks;
    bool rounding_is_complete;
    nd_id ties;
    double lasting_ties; /* those that no move of the point breaks, as in max(a × 0, 0) */
    const double **data; /* by input: see nd_replay_hold */
    size_t data_count;
    nd_program programs[ND_PURPOSES];
    struct nd_known_pattern {
        nd_id of; /* the residuals or a gradient, once their pattern has been sought; otherwise ND_NONE */
        nd_pattern *pattern;
        size_t limit;  /* the entries that it was allowed */
    } patterns[2];     /* the second is of the weighted gradient */
    unsigned asked;    /* bit k: program k has been asked for since the last rewind */
    int substitutions; /* requests that a richer program has answered */
} nd_replay;

typedef enum { ND_REPLAYED, ND_GUARD_FAILED, ND_TOO_LARGE } nd_replay_outcome;

typedef enum {
    ND_VALUE,
    ND_RESIDUALS,    /* the value is Σ output² */
    ND_SMOOTH_VALUE, /* these two are known to have no kinks */
    ND_SMOOTH_RESIDUALS
} nd_output_kind;

/* Begins the graph, with its point and direction. False when memory runs out. */
bool nd_replay_init(nd_replay *replay, size_t parameters);
/* Once the graph is built. */
void nd_replay_start(nd_replay *replay, nd_id output, nd_id guards, nd_output_kind kind);
void nd_replay_free(nd_replay *replay);
/* Forgets what it has been asked, but keeps its programs. It then answers as a new replay would, to the last bit. */
void nd_replay_rewind(nd_replay *replay);
/* About the memory that it holds. */
size_t nd_replay_bytes(const nd_replay *replay);

/* Gives an input of data these values, which must last; call it again when they change. False without memory. */
bool nd_replay_hold(nd_replay *replay, size_t input, const double *values);
/* Compiles further outputs of the graph, with its data. */
bool nd_replay_compile(const nd_replay *replay, nd_program *program, const nd_id *outputs, size_t count);

/* `trusted` skips the guards: at the recorded point itself, only rounding can make one fail.
 * Exactly on a kink, derivatives are the mean of those on two opposite sides. So kinks that cancel do no harm. */
nd_replay_outcome nd_replay_evaluate(nd_replay *replay, const double *x, bool trusted, const nd_request *request);

/* Whether its premises hold for its data, and its guards at x. */
bool nd_replay_applies(nd_replay *replay, const double *x);

/* A number that is the same at two points where every guard and step comes out the same; NaN where a guard fails. */
double nd_replay_piece(nd_replay *replay, const double *x);

/* The number of residuals, looking for them in a scalar objective if need be; 0 where there are none. */
size_t nd_replay_residual_count(nd_replay *replay);
/* The work of one whole request, in about nanoseconds; infinite where it cannot be had. */
double nd_replay_cost(nd_replay *replay, nd_purpose purpose);

#endif
