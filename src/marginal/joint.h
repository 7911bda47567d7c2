/* joint.h: the negative log of a joint density, f(θ, u), as a graph in the parameters θ and the random effects u. */
#ifndef ND_JOINT_H
#define ND_JOINT_H

#include "graph/derive.h"
#include "model/replay.h"

typedef struct {
    nd_graph graph;
    size_t parameters, effects;
    nd_id theta, u; /* its first inputs. The first has one entry to spare, so that it is never empty. */
    nd_id value, guards;
    nd_id gradient;     /* in u */
    nd_scratch scratch; /* of all that is built on it. When that fails, memory has run out. */
} nd_joint;

/* Vectors for both inputs: a point, or the slopes of some number. */
typedef struct {
    double *theta, *u;
} nd_pair;

/* From a recording without inputs of data. `is_effect` has a flag for each entry of its point. */
void nd_open_joint(nd_joint *joint, nd_replay *replay, const double *is_effect);
void nd_close_joint(nd_joint *joint);

static inline bool nd_has_failed(const nd_joint *joint)
{
    return joint->scratch.failed || joint->graph.failed;
}

nd_pair nd_new_pair(nd_joint *joint);
/* By node, up to the value: whether the value needs it and it depends on u. For the caller to free; or NULL. */
bool *nd_find_random_nodes(nd_joint *joint);

/* A program that is freed with the joint, or NULL. */
nd_program *nd_compile_joint(nd_joint *joint, const nd_id *outputs, size_t count);
/* The same for two outputs: the slopes in θ and in u of Σ weights ⊙ node. */
nd_program *nd_compile_slopes(nd_joint *joint, nd_seed output);
void nd_set_input(const nd_joint *joint, nd_program *program, nd_id input, const double *values);
/* These run a program, which may be NULL, and are false where that fails, as an ODE can: at a point; and then with
 * other values of an input that changes with the direction. */
bool nd_run_at(nd_joint *joint, nd_program *program, nd_pair at);
bool nd_run_with(nd_joint *joint, nd_program *program, nd_id input, const double *values);
/* Runs a program of slopes with these weights as that input, and adds its outputs. Where it fails, the sum is NaN. */
bool nd_add_slopes(nd_joint *joint, nd_program *program, nd_pair at, nd_id input, const double *weights, nd_pair sum);

#endif
