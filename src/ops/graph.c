#include "ops/graph.h"

#include <stdlib.h>

#include "linalg/vector.h"

enum { MOST_NODES = 1 << 25, EMPTY = -1, SLOTS_PER_NODE = 4, NEARBY_SLOTS = 6, FIRST_INDEX_SIZE = 512 };

enum { SMALL_CONSTANT_BYTES = 512 };

const nd_op nd_constant_op = {0}, nd_input_op = {0};

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* Small arrays are copied and not shared, so it is their contents that make two of them one constant. */
static bool is_small_constant(const nd_operation *operation)
{
    return operation->op == &nd_constant_op && operation->table && operation->table->bytes <= SMALL_CONSTANT_BYTES;
}

static uint64_t hash_of_table(const nd_operation *operation)
{
    if (!is_small_constant(operation))
        return (uintptr_t)operation->table;
    uint64_t hash = 0;
    for (size_t k = 0; k < operation->table->bytes / sizeof(double); k++)
        hash = nd_mix(hash + bits_of(((const double *)operation->table->data)[k]));
    return hash;
}

static bool same_table(const nd_operation *a, const nd_operation *b)
{
    return a->table == b->table ||
           (is_small_constant(a) && is_small_constant(b) && a->table->bytes == b->table->bytes &&
            memcmp(a->table->data, b->table->data, a->table->bytes) == 0);
}

static size_t hash_of(const nd_node *node)
{
    uint64_t operands = ((uint64_t)node->in[0] << 32 | (uint32_t)node->in[1]) + 0x10001U * (uint64_t)node->in[2];
    uint64_t rest = ((uint64_t)node->operation.offset << 8 | node->operation.code) ^ (uintptr_t)node->operation.op;
    return nd_mix(nd_mix(operands ^ bits_of(node->number)) + rest + hash_of_table(&node->operation));
}

static bool same_node(const nd_node *a, const nd_node *b)
{
    const nd_operation *first = &a->operation, *second = &b->operation;
    return first->code == second->code && a->in[0] == b->in[0] && a->in[1] == b->in[1] && a->in[2] == b->in[2] &&
           first->op == second->op && first->offset == second->offset && same_table(first, second) &&
           first->zero_safe == second->zero_safe && first->operands == second->operands && a->rows == b->rows &&
           a->columns == b->columns && bits_of(a->number) == bits_of(b->number) &&
           (!a->list || !b->list || memcmp(a->list, b->list, (size_t)first->operands * sizeof *a->list) == 0);
}

/* A node is looked for first beside its latest operand. Most were made moments ago, so that is still in the cache. */
static nd_id *find_slot(const nd_graph *graph, const nd_node *node)
{
    nd_id latest = node->in[0] > node->in[1] ? node->in[0] : node->in[1];
    size_t mask = graph->index_size - 1, at = SLOTS_PER_NODE * (size_t)latest;
    for (int probes = latest > 0 ? 0 : NEARBY_SLOTS;; probes++, at++) {
        at = (probes == NEARBY_SLOTS ? hash_of(node) : at) & mask;
        if (graph->index[at] == EMPTY || same_node(&graph->nodes[graph->index[at]], node))
            return &graph->index[at];
    }
}

static bool grow_index(nd_graph *graph)
{
    size_t size = graph->index_size ? 4 * graph->index_size : FIRST_INDEX_SIZE;
    nd_id *index = malloc(size * sizeof *index);
    if (!index)
        return false;
    memset(index, 0xFF, size * sizeof *index);
    free(graph->index);
    graph->index = index;
    graph->index_size = size;
    for (size_t id = 0; id < graph->count; id++)
        *find_slot(graph, &graph->nodes[id]) = (nd_id)id;
    return true;
}

static bool make_room(nd_graph *graph)
{
    graph->failed = graph->failed || graph->count >= MOST_NODES ||
                    (SLOTS_PER_NODE * graph->count >= graph->index_size && !grow_index(graph)) ||
                    !nd_reserve(&graph->nodes, &graph->capacity, graph->count + 1, sizeof *graph->nodes);
    return !graph->failed;
}

static nd_id intern(nd_graph *graph, nd_node node)
{
    if (!make_room(graph))
        return ND_ZERO;
    nd_id *slot = find_slot(graph, &node);
    if (*slot != EMPTY)
        return *slot;
    size_t count = (size_t)node.operation.operands;
    node.follows_argument = node.operation.op->is_argument;
    for (size_t k = 0; k < count; k++) {
        const nd_node *operand = &graph->nodes[nd_operands(&node)[k]];
        node.pace = operand->pace > node.pace ? operand->pace : node.pace;
        node.follows_argument |= operand->follows_argument;
    }
    if (node.list) {
        nd_id *list = nd_scratch_take(&graph->lists, count, sizeof *list);
        graph->failed = !list;
        if (!list)
            return ND_ZERO;
        node.list = memcpy(list, node.list, count * sizeof *list);
    }
    nd_buffer_share(node.operation.table);
    graph->nodes[graph->count] = node;
    return *slot = (nd_id)graph->count++;
}

bool nd_graph_init(nd_graph *graph)
{
    *graph = (nd_graph){0};
    nd_number(graph, 0);
    nd_number(graph, 1);
    return !graph->failed;
}

void nd_graph_free(nd_graph *graph)
{
    for (size_t id = 0; id < graph->count; id++)
        nd_buffer_release(graph->nodes[id].operation.table);
    free(graph->nodes);
    free(graph->inputs);
    free(graph->index);
    nd_scratch_free(&graph->lists);
    *graph = (nd_graph){0};
}

void *nd_graph_allocate(nd_graph *graph, size_t count, size_t size)
{
    void *memory = graph->failed ? NULL : calloc(count + 1, size);
    graph->failed = !memory;
    return memory;
}

nd_buffer *nd_graph_table(nd_graph *graph, size_t bytes)
{
    nd_buffer *table = graph->failed ? NULL : nd_buffer_new(bytes);
    graph->failed = !table;
    return table;
}

static nd_node node_of(nd_operation operation, const nd_id in[], size_t rows, size_t columns)
{
    operation.operands = nd_operands_in(&operation);
    nd_node node = {.operation = operation,
                    .list = operation.operands > 3 ? in : NULL,
                    .rows = (int32_t)rows,
                    .columns = (int32_t)columns};
    for (int k = 0; k < operation.operands && k < 3; k++)
        node.in[k] = in[k];
    return node;
}

nd_id nd_number(nd_graph *graph, double number)
{
    return intern(graph, (nd_node){.operation.op = &nd_constant_op, .rows = 1, .columns = 1, .number = number});
}

nd_id nd_constant(nd_graph *graph, nd_buffer *values, size_t rows, size_t columns)
{
    if (rows * columns == 1)
        return nd_number(graph, *(double *)values->data);
    nd_buffer *table = nd_buffer_share(values);
    graph->failed |= !table;
    nd_id id = intern(graph, (nd_node){.operation = {.op = &nd_constant_op, .table = table},
                                       .rows = (int32_t)rows,
                                       .columns = (int32_t)columns});
    nd_buffer_release(table);
    return id;
}

nd_id nd_input(nd_graph *graph, nd_pace pace, size_t rows, size_t columns)
{
    graph->failed |= !nd_reserve(&graph->inputs, &graph->input_capacity, graph->input_count + 1, sizeof(nd_id));
    nd_id id = intern(graph, (nd_node){.operation = {.op = &nd_input_op, .offset = (int32_t)graph->input_count},
                                       .rows = (int32_t)rows,
                                       .columns = (int32_t)columns,
                                       .pace = (uint8_t)pace});
    if (!graph->failed)
        graph->inputs[graph->input_count++] = id;
    return id;
}

nd_id nd_make(nd_graph *graph, nd_operation operation, const nd_id in[], size_t rows, size_t columns)
{
    return intern(graph, node_of(operation, in, rows, columns));
}

nd_id nd_build(nd_graph *graph, nd_operation operation, const nd_id in[], size_t rows, size_t columns)
{
    nd_node node = node_of(operation, in, rows, columns);
    nd_id simpler = operation.op->simplify && !graph->failed ? operation.op->simplify(graph, node) : ND_NONE;
    return simpler == ND_NONE ? intern(graph, node) : simpler;
}

nd_id nd_apply_op(nd_graph *graph, const nd_op *op, nd_id a, nd_id b)
{
    nd_shape shape = op->shape(nd_shape_of(graph, a), nd_shape_of(graph, b));
    nd_operation operation = {.op = op, .zero_safe = op->operands == 2 && op->order != ND_ALL_AT_ONCE};
    return nd_build(graph, operation, (nd_id[3]){a, b}, shape.rows, shape.columns);
}

nd_id nd_copy_node(nd_graph *graph, nd_node node, const nd_id *copies, const nd_id *arguments)
{
    if (node.operation.op == &nd_input_op)
        return arguments[node.operation.offset];
    nd_id *list = node.list ? nd_graph_allocate(graph, (size_t)node.operation.operands, sizeof *list) : NULL;
    for (int k = 0; list && k < node.operation.operands; k++)
        list[k] = copies[node.list[k]];
    for (int k = 0; k < 3; k++)
        node.in[k] = copies[node.in[k]];
    node.list = list;
    node.pace = ND_WITH_DATA;
    nd_id copy = intern(graph, node);
    free(list);
    return copy;
}

bool *nd_find_needed(nd_graph *graph, const nd_id *outputs, size_t count)
{
    bool *needed = nd_graph_allocate(graph, graph->count, sizeof *needed);
    for (size_t i = 0; needed && i < count; i++)
        needed[outputs[i]] = true;
    for (nd_id id = nd_last_of(outputs, count); needed && id > ND_ONE; id--)
        for (int k = 0; needed[id] && k < graph->nodes[id].operation.operands; k++)
            needed[nd_operands(&graph->nodes[id])[k]] = true;
    return needed;
}
