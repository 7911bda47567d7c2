#include "bind/calls.h"

#include "ops/loop.h"
#include "trace/entries.h"

/* Only a loop makes so many nodes. One that has so often needed its entries as a node again cannot be rolled. */
enum { NODES_OF_A_LOOP = 400, MOST_REASSEMBLIES = 100 };

bool nd_prefers_entries(lua_State *L, size_t size)
{
    const nd_recording *recording = nd_context_of(L)->active;
    return size <= ND_FEW_ENTRIES && recording->replay.graph.count > NODES_OF_A_LOOP &&
           recording->reassemblies < MOST_REASSEMBLIES;
}

bool nd_call_is_live(lua_State *L, const nd_call *call, const nd_value in[])
{
    bool live = false;
    for (int k = 0; k < nd_operands_in(call->operation); k++)
        live |= nd_value_is_live(L, &in[k]);
    return live;
}

bool nd_record_entries(lua_State *L, const nd_call *call, const nd_value in[], nd_value *result)
{
    if (!nd_prefers_entries(L, nd_view_size(&call->out)) || !nd_has_entries_form(call))
        return false;
    nd_tape *tape = &nd_context_of(L)->active->tape;
    nd_ref operands[3][ND_FEW_ENTRIES], refs[ND_FEW_ENTRIES];
    for (int k = 0; k < 3; k++)
        for (size_t i = 0; nd_reads_entries(call, k) && i < nd_view_size(&call->in[k]); i++)
            operands[k][i] = in[k].array ? nd_ref_of_entry(L, in[k].array, i)
                             : in[k].ref ? in[k].ref
                                         : nd_tape_constant(tape, in[k].number);
    nd_trace_entries(tape, call, operands, refs);
    if (result->array)
        nd_bind_entries(L, result->array, refs);
    else
        result->ref = *refs;
    return true;
}

void nd_record_node(lua_State *L, const nd_call *call, const nd_value in[], nd_value *result)
{
    nd_recording *recording = nd_context_of(L)->active;
    nd_graph *graph = &recording->replay.graph;
    nd_id operands[3] = {ND_ZERO};
    for (int k = 0; k < nd_operands_in(call->operation); k++) {
        recording->reassemblies += in[k].array && in[k].array->cells && nd_prefers_entries(L, nd_entries(in[k].array));
        operands[k] = nd_slice(graph, nd_node_of(L, &in[k]), 0, call->in[k].rows, call->in[k].columns);
    }
    size_t rows = call->out.rows, columns = call->out.columns;
    nd_id node = nd_expand(graph, nd_build(graph, *call->operation, operands, rows, columns), rows, columns);
    if (result->array)
        nd_bind_node(L, result->array, node);
    else
        result->ref = nd_tape_element(&recording->tape, node, 0);
}

void nd_record_call(lua_State *L, const nd_call *call, const nd_value in[], nd_value *result)
{
    if (!nd_record_entries(L, call, in, result))
        nd_record_node(L, call, in, result);
}

void nd_push_operation(lua_State *L, nd_operation operation, nd_value *a, nd_value *b, size_t rows, size_t columns,
                       int rank)
{
    nd_value result = {.array = rank > 0 ? nd_new_array(L, rows, columns, rank == 2) : NULL};
    if (result.array && a->array)
        result.array->traits.masking = nd_masking_of_operation(operation.op, a->array->traits.masking);
    const nd_value in[] = {*a, b ? *b : *a};
    const nd_view views[] = {nd_view_of(a), nd_view_of(b ? b : a)};
    nd_call call = {&operation, views, nd_view_of(&result), 0};
    if (!nd_compute(&call))
        nd_fail_for_memory(L);
    if (nd_call_is_live(L, &call, in))
        nd_record_call(L, &call, in, &result);
    if (!result.array)
        nd_push_number(L, nd_context_of(L), result.number, result.ref);
}
