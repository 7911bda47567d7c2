/* From the steps of a recursion to its node. Steps that do the same operations are of one kind, wherever their operands
 * come from: each read gets a table of states, and each other operand a column. */
#include <stdlib.h>

#include "graph/recurrence.h"
#include "linalg/vector.h"
#include "trace/recursions.h"

enum { MOST_KINDS = 1024 };
/* Where kinds change more often, terms that read several steps would fall into too many groups by kind. */
enum { LONG_RUN = 256 };

/* Where an operand comes from: its place among the step's own entries, among its reads or among its other operands. */
enum { NOWHERE, OWN, READ, OTHER, ORIGINS };

/* An entry of a step, with each operand as place × ORIGINS + origin. */
typedef struct {
    int32_t code, in[3];
} line;

typedef struct {
    nd_ref *refs;
    size_t count, capacity;
} ref_list;

/* A line whose value another step, or something else, reads. */
typedef struct {
    size_t line, first_state;
    nd_id node; /* of which the rest of the function reads it as elements */
    size_t first_element;
} written_line;

typedef struct {
    line *lines;
    size_t length, steps, runs, write_count;
    size_t width[ORIGINS];  /* the reads and other operands of one step */
    ref_list from[ORIGINS]; /* those of all its steps, step by step */
    bool *is_written;       /* by line */
    written_line *writes;
    nd_id *columns; /* of its other operands */
} kind;

typedef struct {
    int32_t step;  /* counted from 1: the last that made or read it */
    int32_t place; /* its operand code in that step; at last, its state */
} note;

typedef struct {
    nd_tape *tape;
    const nd_steps *steps;
    note *notes; /* by ref, from steps->first */
    kind kinds[MOST_KINDS];
    size_t kind_count, entries_left;
    nd_step_run *runs;
    size_t run_count, run_capacity;
    line *lines; /* of the present step */
    size_t line_capacity;
    ref_list from[ORIGINS];
} roller;

static bool reserve(roller *r, void *items, size_t *capacity, size_t needed, size_t size)
{
    if (needed > *capacity && !nd_reserve(items, capacity, needed, size))
        r->tape->graph->failed = true;
    return !r->tape->graph->failed;
}

static bool reserve_refs(roller *r, ref_list *list, size_t more)
{
    return reserve(r, &list->refs, &list->capacity, list->count + more, sizeof(nd_ref));
}

static size_t step_start(const nd_steps *steps, size_t step)
{
    return step == 0 ? 0 : (size_t)steps->step_end[step - 1];
}

static int32_t operand_code(roller *r, int32_t step, nd_ref ref)
{
    nd_ref at = ref - r->steps->first;
    if (ref == 0 || (at >= 0 && r->notes[at].step == step))
        return ref == 0 ? NOWHERE : r->notes[at].place;
    int origin = at >= 0 && r->steps->roles[at] & ND_IN_RECURSION ? READ : OTHER;
    ref_list *list = &r->from[origin];
    int32_t code = (int32_t)list->count * ORIGINS + origin;
    list->refs[list->count++] = ref;
    if (at >= 0)
        r->notes[at] = (note){step, code};
    return code;
}

/* Returns its length, or 0 when memory runs out. */
static size_t describe_step(roller *r, size_t step)
{
    const nd_ref *refs = r->steps->entries + step_start(r->steps, step);
    size_t length = (size_t)r->steps->step_end[step] - step_start(r->steps, step);
    r->from[READ].count = r->from[OTHER].count = 0;
    if (!reserve(r, &r->lines, &r->line_capacity, length, sizeof(line)) ||
        !reserve_refs(r, &r->from[READ], 3 * length) || !reserve_refs(r, &r->from[OTHER], 3 * length))
        return 0;
    for (size_t i = 0; i < length; i++) {
        const nd_tape_entry *entry = &r->tape->entries[refs[i]];
        r->lines[i].code = entry->code;
        for (int k = 0; k < 3; k++)
            r->lines[i].in[k] = operand_code(r, (int32_t)step + 1, entry->in[k]);
        r->notes[refs[i] - r->steps->first] = (note){(int32_t)step + 1, (int32_t)i * ORIGINS + OWN};
    }
    return length;
}

/* The kind of the present step, which may be new; NULL where there are too many. Later kinds are likelier. */
static kind *kind_of_step(roller *r, size_t length)
{
    for (kind *known = r->kinds + r->kind_count; known-- > r->kinds;)
        if (known->length == length && memcmp(known->lines, r->lines, length * sizeof(line)) == 0)
            return known;
    if (r->kind_count == MOST_KINDS || length > r->entries_left)
        return NULL;
    r->entries_left -= length;
    kind *added = &r->kinds[r->kind_count++];
    *added = (kind){
        .lines = r->lines,
        .length = length,
        .width = {[READ] = r->from[READ].count, [OTHER] = r->from[OTHER].count},
        .is_written = nd_graph_allocate(r->tape->graph, length, sizeof(bool)),
        .writes = nd_graph_allocate(r->tape->graph, length, sizeof(written_line)),
        .columns = nd_graph_allocate(r->tape->graph, r->from[OTHER].count, sizeof(nd_id)),
    };
    r->lines = NULL;
    r->line_capacity = 0;
    return added;
}

static bool add_step(roller *r, size_t step)
{
    size_t length = describe_step(r, step);
    kind *its = length > 0 ? kind_of_step(r, length) : NULL;
    if (!its || !reserve(r, &r->runs, &r->run_capacity, r->run_count + 1, sizeof *r->runs))
        return false;
    for (int origin = READ; origin <= OTHER; origin++) {
        ref_list *list = &its->from[origin];
        if (!reserve_refs(r, list, its->width[origin]))
            return false;
        for (size_t k = 0; k < its->width[origin]; k++)
            list->refs[list->count++] = r->from[origin].refs[k];
    }
    int32_t number = (int32_t)(its - r->kinds);
    if (r->run_count == 0 || r->runs[r->run_count - 1].kind != number) {
        r->runs[r->run_count++] = (nd_step_run){number, (int32_t)its->steps, 0};
        its->runs++;
    }
    r->runs[r->run_count - 1].steps++;
    its->steps++;
    return true;
}

/* Walks the steps in order. */
typedef struct {
    const nd_step_run *run;
    size_t step, row; /* among all steps, and among those of its kind */
} cursor;

static void advance(cursor *c, const roller *r)
{
    c->step++;
    if (++c->row == (size_t)c->run->first_step + (size_t)c->run->steps && c->step < r->steps->steps)
        c->row = (size_t)(++c->run)->first_step;
}

#define EACH_STEP(c, r) for (cursor c = {(r)->runs, 0, 0}; (c).step < (r)->steps->steps; advance(&(c), r))

static void find_writes(roller *r)
{
    const nd_steps *steps = r->steps;
    EACH_STEP(c, r)
    {
        kind *its = &r->kinds[c.run->kind];
        const nd_ref *refs = steps->entries + step_start(steps, c.step);
        for (size_t i = 0; i < its->length; i++) {
            nd_ref at = refs[i] - steps->first;
            its->is_written[i] |= (steps->roles[at] & ND_READ_OUTSIDE) != 0 || (size_t)r->notes[at].step != c.step + 1;
        }
    }
    for (kind *its = r->kinds; its < r->kinds + r->kind_count; its++)
        for (size_t i = 0; i < its->length; i++)
            if (its->is_written[i])
                its->writes[its->write_count++].line = i;
}

/* Lowers a kind's other operands. Returns how many are not plain numbers. */
static size_t lower_operands(nd_tape *tape, const kind *its)
{
    size_t width = its->width[OTHER], count = 0;
    nd_ref *refs = nd_graph_allocate(tape->graph, its->steps, sizeof *refs);
    for (size_t k = 0; refs && k < width; k++) {
        for (size_t row = 0; row < its->steps; row++)
            refs[row] = its->from[OTHER].refs[row * width + k];
        its->columns[k] = nd_lower_rows(tape, refs, its->steps);
        count += !nd_is_number(tape->graph, its->columns[k]);
    }
    free(refs);
    return count;
}

/* Appends its operands to the list at `*operands`. */
static void build_body(nd_graph *graph, const kind *its, nd_step_kind *built, nd_id **operands)
{
    nd_graph *body = &built->body;
    size_t most = its->length + its->width[READ] + its->width[OTHER];
    nd_id *nodes = nd_graph_allocate(graph, most * ORIGINS, sizeof *nodes); /* by operand code */
    built->results = nd_graph_allocate(graph, built->writes, sizeof(nd_id));
    graph->failed |= !nd_graph_init(body);
    for (size_t k = 0; !graph->failed && k < its->width[READ]; k++)
        nodes[k * ORIGINS + READ] = nd_input(body, ND_WITH_POINT, 1, 1);
    for (size_t k = 0; !graph->failed && k < its->width[OTHER]; k++) {
        nd_id column = its->columns[k];
        bool is_number = nd_is_number(graph, column);
        nodes[k * ORIGINS + OTHER] =
            is_number ? nd_number(body, graph->nodes[column].number) : nd_input(body, ND_WITH_POINT, 1, 1);
        if (!is_number)
            *(*operands)++ = column;
    }
    for (size_t i = 0; !graph->failed && i < its->length; i++) {
        const int32_t *in = its->lines[i].in;
        nodes[i * ORIGINS + OWN] = nd_map(body, its->lines[i].code, nodes[in[0]], nodes[in[1]], nodes[in[2]]);
    }
    for (size_t k = 0; !graph->failed && k < its->write_count; k++)
        built->results[k] = nodes[its->writes[k].line * ORIGINS + OWN];
    free(nodes);
}

/* Each write of a kind with long runs is read from a node of its own. Terms of a sum are then grouped by kind, and take
 * that column as it stands, where they would have to be gathered from all the states. */
static void find_homes(const roller *r, const nd_recurrence *recurrence, nd_id states)
{
    for (size_t k = 0; k < r->kind_count; k++) {
        const nd_step_kind *built = &recurrence->kinds[k];
        bool is_long = built->steps >= LONG_RUN * r->kinds[k].runs;
        for (size_t i = 0; i < built->writes; i++) {
            written_line *w = &r->kinds[k].writes[i];
            w->first_state = nd_write_offset(built, i);
            w->node = is_long ? nd_slice(r->tape->graph, states, w->first_state, built->steps, 1) : states;
            w->first_element = w->node == states ? w->first_state : 0;
        }
    }
}

/* The rest of the function reads the states, and whatever it shares with the steps, from their nodes. */
static void point_at_nodes(roller *r)
{
    EACH_STEP(c, r)
    {
        const kind *its = &r->kinds[c.run->kind];
        const nd_ref *refs = r->steps->entries + step_start(r->steps, c.step);
        for (const written_line *w = its->writes; w < its->writes + its->write_count; w++) {
            nd_tape_make_element(r->tape, refs[w->line], w->node, w->first_element + c.row);
            r->notes[refs[w->line] - r->steps->first].place = (int32_t)(w->first_state + c.row);
        }
        for (size_t k = 0; its->steps >= ND_LEAST_GROUP && k < its->width[OTHER]; k++) {
            nd_ref ref = its->from[OTHER].refs[c.row * its->width[OTHER] + k];
            if (ref >= r->steps->first && r->tape->entries[ref].code != ND_ELEMENT &&
                nd_size_of(r->tape->graph, its->columns[k]) > 1)
                nd_tape_make_element(r->tape, ref, its->columns[k], c.row);
        }
    }
    nd_tape_repattern(r->tape, r->steps->first);
}

static void fill_sources(const roller *r, const nd_recurrence *recurrence)
{
    int32_t *source = recurrence->sources->data;
    for (const kind *its = r->kinds; its < r->kinds + r->kind_count; its++)
        for (size_t k = 0; k < its->width[READ]; k++)
            for (size_t row = 0; row < its->steps; row++)
                *source++ = r->notes[its->from[READ].refs[row * its->width[READ] + k] - r->steps->first].place;
}

static void build(roller *r, nd_buffer *table)
{
    nd_graph *graph = r->tape->graph;
    nd_recurrence *recurrence = table->data;
    size_t operand_count = 0, reads = 0;
    find_writes(r);
    for (size_t k = 0; k < r->kind_count; k++) {
        nd_step_kind *built = &recurrence->kinds[k];
        built->steps = r->kinds[k].steps;
        built->writes = r->kinds[k].write_count;
        built->reads = r->kinds[k].width[READ];
        operand_count += built->operands = lower_operands(r->tape, &r->kinds[k]);
        reads += built->reads * built->steps;
    }
    recurrence->runs = nd_graph_table(graph, r->run_count * sizeof *r->runs);
    recurrence->sources = nd_graph_table(graph, reads * sizeof(int32_t));
    nd_id *operands = nd_graph_allocate(graph, operand_count, sizeof *operands), *next = operands;
    for (size_t k = 0; k < r->kind_count; k++)
        build_body(graph, &r->kinds[k], &recurrence->kinds[k], &next);
    nd_id states = graph->failed ? ND_ZERO : nd_finish_recurrence(graph, table, operands);
    free(operands);
    if (graph->failed)
        return;
    memcpy(recurrence->runs->data, r->runs, recurrence->runs->bytes);
    find_homes(r, recurrence, states);
    point_at_nodes(r);
    fill_sources(r, recurrence);
}

static void free_lists(ref_list from[ORIGINS])
{
    free(from[READ].refs);
    free(from[OTHER].refs);
}

bool nd_roll_steps(nd_tape *tape, const nd_steps *steps, size_t most_entries)
{
    roller *r = nd_graph_allocate(tape->graph, 0, sizeof *r);
    if (!r)
        return false;
    r->tape = tape;
    r->steps = steps;
    r->entries_left = most_entries;
    r->notes = nd_graph_allocate(tape->graph, tape->count - (size_t)steps->first, sizeof *r->notes);
    bool alike = r->notes;
    for (size_t step = 0; alike && step < steps->steps; step++)
        alike = add_step(r, step);
    nd_buffer *table = alike ? nd_new_recurrence(r->kind_count) : NULL;
    if (table)
        build(r, table);
    nd_buffer_release(table);
    for (kind *its = r->kinds; its < r->kinds + r->kind_count; its++) {
        free(its->lines);
        free(its->is_written);
        free(its->writes);
        free(its->columns);
        free_lists(its->from);
    }
    free_lists(r->from);
    free(r->lines);
    free(r->runs);
    free(r->notes);
    free(r);
    return alike;
}
