/* jet_map.h: a program that gives the jet of one column of an ODE's body, from the time and the jet of the states. */
#ifndef ND_JET_MAP_H
#define ND_JET_MAP_H

#include "graph/program.h"
#include "inner/jets.h"

typedef struct {
    nd_program program; /* with an output for each entry of the jet */
    size_t size;        /* that count */
    double **ports;     /* where each entry of the states' jet goes */
    size_t port_count;
    double *time, unused;
    const nd_stage *scalars; /* or NULL: all that depends on those, where it is too short to be worth a search */
    size_t version;          /* for the owner: of the other inputs */
} nd_jet_map;

/* The first moving input is the states, and the body's first input is the time. The map must stay where it is. */
bool nd_compile_jet_map(nd_jet_map *map, nd_graph *body, const nd_jet_space *space, nd_id column);
void nd_jet_map_free(nd_jet_map *map);

/* `out` may be `y`. False, with NaN, when the program fails. */
bool nd_run_jet_map(nd_jet_map *map, double t, const double *y, double *out);

#endif
