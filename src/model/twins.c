#include "model/twins.h"

/* Beyond these, compiling is a small part of a fit; the zeros of a constant may make it sparse; and each program
 * would hold a long copy of the data. */
enum { MOST_NODES = 400, MOST_PARAMETERS = 32, MOST_TABLE_BYTES = 1 << 16 };

/* A table that owns other memory cannot be compared by its bytes. */
static bool is_small_and_plain(const nd_replay *replay)
{
    const nd_graph *graph = &replay->graph;
    if (graph->count > MOST_NODES || nd_size_of(graph, replay->point) > MOST_PARAMETERS)
        return false;
    size_t bytes = 0;
    for (const nd_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        const nd_buffer *table = node->operation.table;
        if ((table && table->finish) || nd_size_of(graph, (nd_id)(node - graph->nodes)) > MOST_TABLE_BYTES)
            return false;
        bytes += table ? table->bytes : 0;
    }
    return bytes <= MOST_TABLE_BYTES;
}

static void make_input(nd_graph *graph, nd_id id, nd_data *data)
{
    nd_operation *operation = &graph->nodes[id].operation;
    data->failed |= !nd_reserve(&graph->inputs, &graph->input_capacity, graph->input_count + 1, sizeof id);
    nd_data_add_array(data, operation->table);
    if (data->failed)
        return;
    nd_buffer_release(operation->table);
    *operation = (nd_operation){.op = &nd_input_op, .offset = (int32_t)graph->input_count};
    graph->inputs[graph->input_count++] = id;
}

static void sign_node(const nd_node *node, nd_data *data)
{
    const nd_operation *operation = &node->operation;
    struct {
        const nd_op *op;
        double number;
        int32_t settings[10];
    } fixed = {operation->op,
               node->number,
               {operation->offset, operation->operands, operation->code, operation->zero_safe,
                operation->table ? (int32_t)operation->table->bytes : -1, node->in[0], node->in[1], node->in[2],
                node->rows, node->columns}};
    nd_data_sign(data, &fixed, sizeof fixed);
    if (node->list)
        nd_data_sign(data, node->list, (size_t)operation->operands * sizeof *node->list);
    if (operation->table)
        nd_data_sign(data, operation->table->data, operation->table->bytes);
}

bool nd_describe_graph(nd_recording *recording, nd_data *data)
{
    nd_replay *replay = &recording->replay;
    nd_graph *graph = &replay->graph;
    if (!is_small_and_plain(replay))
        return false;
    nd_data_clear(data);
    /* The place of the single numbers, which stay constants. */
    nd_input(graph, ND_WITH_DATA, 1, 1);
    data->failed = graph->failed;
    for (nd_id id = 0; id < (nd_id)graph->count; id++) {
        if (nd_is(graph, id, &nd_constant_op) && graph->nodes[id].operation.table)
            make_input(graph, id, data);
        sign_node(&graph->nodes[id], data);
    }
    const nd_id outputs[] = {replay->value, replay->guards, replay->residuals};
    nd_data_sign(data, outputs, sizeof outputs);
    return true;
}

void nd_adopt_twin(nd_recording *recording, nd_store *store, const nd_data *data)
{
    nd_recording *twin = nd_store_take(store, ND_NO_NUMBERS, data, recording->at);
    if (!twin)
        return;
    nd_replay own = recording->replay;
    recording->replay = twin->replay;
    twin->replay = own;
    nd_recording_free(twin);
}
