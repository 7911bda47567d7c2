#include "inner/jet_map.h"

#include <stdlib.h>

#include "linalg/vector.h"

/* Adds the entries of a node to these. A column that was pieced together gives its pieces, and so is never built. */
static void add_entries(nd_graph *body, nd_id node, size_t count, nd_id *entries)
{
    for (; nd_is(body, node, &nd_place_op); node = body->nodes[node].in[0]) {
        nd_id piece = body->nodes[node].in[1];
        add_entries(body, piece, nd_size_of(body, piece), entries + body->nodes[node].operation.offset);
    }
    for (size_t i = 0; node != ND_ZERO && i < count; i++)
        entries[i] = nd_add(body, entries[i], nd_size_of(body, node) == 1 ? node : nd_slice(body, node, i, 1, 1));
}

static bool connect(nd_jet_map *map, nd_graph *body, const nd_id *states, size_t blocks)
{
    size_t n = nd_size_of(body, states[0]);
    map->port_count = blocks * n;
    map->ports = nd_scratch_take(&map->program.scratch, map->port_count, sizeof *map->ports);
    for (size_t k = 0; map->ports && k < map->port_count; k++) {
        double *values = map->program.inputs[body->nodes[states[k / n]].operation.offset].values;
        map->ports[k] = values ? values + k % n : &map->unused;
    }
    map->time = map->program.inputs->values ? map->program.inputs->values : &map->unused;
    const size_t *ends = map->program.section_end;
    const nd_stage *last = map->program.stages + ends[ND_WITH_POINT];
    map->scalars = ends[ND_WITH_DIRECTION] == ends[ND_WITH_POINT] + 1 && last->kind == ND_SCALAR_STAGE ? last : NULL;
    return map->ports;
}

bool nd_compile_jet_map(nd_jet_map *map, nd_graph *body, const nd_jet_space *space, nd_id column)
{
    size_t blocks = nd_count_below(space->variable_count, space->order + 1), rows = nd_size_of(body, column);
    *map = (nd_jet_map){.size = blocks * rows};
    nd_id *jet = nd_graph_allocate(body, blocks, sizeof *jet);
    nd_id *entries = nd_graph_allocate(body, map->size, sizeof *entries);
    if (entries) {
        jet[0] = column;
        nd_prolong(body, space, jet);
    }
    for (size_t k = 0; entries && k < blocks; k++)
        add_entries(body, jet[k], rows, entries + k * rows);
    bool compiled = entries && nd_program_compile(&map->program, body, entries, map->size) &&
                    connect(map, body, space->moving[0], blocks);
    if (!compiled)
        nd_jet_map_free(map);
    free(jet);
    free(entries);
    return compiled;
}

void nd_jet_map_free(nd_jet_map *map)
{
    nd_program_free(&map->program);
}

bool nd_run_jet_map(nd_jet_map *map, double t, const double *y, double *out)
{
    nd_program *program = &map->program;
    *map->time = t;
    for (size_t k = 0; k < map->port_count; k++)
        *map->ports[k] = y[k];
    if (map->scalars && program->stale >= ND_WITH_DIRECTION) {
        nd_run_scalars(program->scalars + map->scalars->first, map->scalars->count, program->memory->data);
    } else {
        program->stale = program->stale < ND_WITH_DIRECTION ? program->stale : ND_WITH_DIRECTION;
        if (!nd_program_run(program, ND_WITH_DIRECTION)) {
            nd_fill(map->size, NAN, out);
            return false;
        }
    }
    for (size_t k = 0; k < map->size; k++)
        out[k] = *program->output[k];
    return true;
}
