#include "branches/body.h"

/* A set of paths, a bit for each. */
typedef uint32_t path_set;

typedef struct {
    nd_body *body;
    nd_branching *loop;
    path_set all;
    int (*formula_at)[ND_LONGEST_PATH]; /* for each path and position */
    bool (*outlives)[ND_LONGEST_PATH];  /* whether code outside the paths reads a position */
    path_set *computed_by;              /* for each formula */
    bool *needed;
} merger;

static int formula_of_read(const merger *m, int p, int at)
{
    nd_read read = m->loop->paths[p].reads[at];
    if (read.source == ND_FROM_TURN)
        return m->formula_at[p][read.index];
    nd_formulas *f = &m->body->formulas;
    if (!read.folding.number)
        return read.source == ND_UNREAD ? 0 : nd_leaf(f, read);
    int in[ND_OPERANDS] = {0};
    in[read.folding.side_of_data] = nd_leaf(f, read);
    in[1 - read.folding.side_of_data] = nd_leaf(f, (nd_read){.source = ND_FROM_FIXED, .ref = read.folding.number});
    return nd_formula_of(f, read.folding.code, in);
}

static void write_path(const merger *m, int p)
{
    const nd_path *path = &m->loop->paths[p];
    for (int position = 0; position < path->length; position++) {
        int code = nd_example_of(m->loop, path)[position].code, in[ND_OPERANDS];
        if (code == ND_ELEMENT)
            continue;
        for (int k = 0; k < ND_OPERANDS; k++)
            in[k] = formula_of_read(m, p, ND_OPERANDS * position + k);
        m->formula_at[p][position] = nd_formula_of(&m->body->formulas, code, in);
        m->computed_by[m->formula_at[p][position]] |= 1U << p;
    }
}

/* A path's comparison number `depth`, from 0. */
static const nd_guard *guard_of(const merger *m, int p, int depth, int *position)
{
    const nd_turn *example = &m->loop->turns[m->loop->paths[p].turns[0]];
    const nd_guard *guard = &m->loop->tape->guards[example->guard + depth];
    *position = guard->comparison - example->start;
    return guard;
}

/* The value of whichever path is taken, among paths that agree in their first `depth` outcomes. Off those paths it is
 * `otherwise`, or if that is nothing, anything. */
static int choose(const merger *m, const int *values, int otherwise, path_set paths, int depth)
{
    path_set held = 0;
    int comparison = 0, position;
    for (int p = 0; p < m->loop->path_count; p++) {
        if (!(paths >> p & 1))
            continue;
        if (depth == m->loop->paths[p].guards)
            return values[p];
        held |= (path_set)guard_of(m, p, depth, &position)->held << p;
        m->body->formulas.failed |= comparison && comparison != m->formula_at[p][position];
        comparison = m->formula_at[p][position];
    }
    if (paths == 0)
        return otherwise;
    int x = choose(m, values, otherwise, held, depth + 1), y = choose(m, values, otherwise, paths & ~held, depth + 1);
    return x && y ? nd_choice(&m->body->formulas, comparison, x, y) : x ? x : y;
}

static void note_result(const merger *m, int p, int position, int formula)
{
    m->body->stands_for[p][position] = formula;
    m->needed[formula] = true;
}

/* A sum stays a chain of additions, with the choice in its terms, so that it can be rolled into columns. */
static int merge_variable(const merger *m, int variable)
{
    nd_formulas *f = &m->body->formulas;
    int last = nd_leaf(f, (nd_read){.source = ND_FROM_VARIABLE, .index = variable, .lag = 1});
    int values[ND_MOST_PATHS] = {0};
    bool is_sum = true, differs = false;
    for (int p = 0; p < m->loop->path_count; p++) {
        int position = m->loop->paths[p].defines[variable];
        values[p] = position < 0 ? last : m->formula_at[p][position];
        is_sum &= f->all[values[p]].adds_to >> variable & 1;
        differs |= values[p] != values[0];
    }
    if (!is_sum || !differs)
        return choose(m, values, 0, m->all, 0);
    for (int p = 0; p < m->loop->path_count; p++)
        values[p] = nd_increment(f, values[p], variable);
    return nd_formula_of(f, ND_ADD, (int[ND_OPERANDS]){last, choose(m, values, 0, m->all, 0)});
}

static void merge_variables(const merger *m)
{
    for (int v = 0; v < m->loop->variables; v++) {
        m->body->variables[v] = merge_variable(m, v);
        for (int p = 0; p < m->loop->path_count; p++)
            if (m->loop->paths[p].defines[v] >= 0)
                note_result(m, p, m->loop->paths[p].defines[v], m->body->variables[v]);
    }
}

static void note_later_read(const merger *m, nd_ref ref, int *near)
{
    const nd_branching *loop = m->loop;
    if (ref < loop->turns[0].start || ref >= loop->turns[loop->turn_count - 1].start)
        return;
    bool is_next = ref >= loop->turns[*near].start && ref < loop->turns[*near + 2].start;
    *near = nd_turn_of(loop, ref, is_next ? *near + 2 : loop->turn_count);
    const nd_turn *turn = &loop->turns[*near];
    if (turn->path && nd_is_computed(loop->tape, ref))
        m->outlives[turn->path - loop->paths][ref - turn->start] = true;
}

static void note_later_reads(const merger *m, const nd_ref *results, size_t count)
{
    const nd_branching *loop = m->loop;
    int near = 0;
    for (const nd_turn *turn = loop->turns; turn < loop->turns + loop->turn_count; turn++)
        for (nd_ref ref = turn->start; !turn->path && ref < turn[1].start; ref++)
            for (int k = 0; nd_is_computed(loop->tape, ref) && k < ND_OPERANDS; k++)
                note_later_read(m, loop->tape->entries[ref].in[k], &near);
    for (size_t i = 0; !loop->list && i < count; i++)
        note_later_read(m, results[i], &near);
}

static bool is_common(const merger *m, int p, int position)
{
    return m->computed_by[m->formula_at[p][position]] == m->all;
}

/* What arms leave for later code, as in a list that a second loop reads, corresponds by its order. */
static void merge_leavings(const merger *m)
{
    int positions[ND_MOST_PATHS] = {0}, values[ND_MOST_PATHS] = {0};
    for (;;) {
        for (int p = 0; p < m->loop->path_count; p++) {
            int *at = &positions[p], length = m->loop->paths[p].length;
            while (*at < length && (!m->outlives[p][*at] || m->body->stands_for[p][*at] || is_common(m, p, *at)))
                ++*at;
            if (*at == length)
                return;
            values[p] = m->formula_at[p][*at];
        }
        int merged = choose(m, values, 0, m->all, 0);
        for (int p = 0; p < m->loop->path_count; p++)
            note_result(m, p, positions[p]++, merged);
    }
}

/* Whether the outcomes matter to any result. If not, they decide what the tape cannot see, such as a count. */
static bool find_arm_ends(const merger *m)
{
    bool matter = m->body->list_entry != formula_of_read(m, 0, ND_OPERANDS * m->loop->paths->length);
    for (int p = 0; p < m->loop->path_count; p++) {
        const nd_path *path = &m->loop->paths[p];
        int last_guard, position = 0;
        const int *stands_for = m->body->stands_for[p];
        guard_of(m, p, path->guards - 1, &last_guard);
        while (position < path->length && (!stands_for[position] || stands_for[position] == m->formula_at[p][position]))
            position++;
        matter |= position < path->length;
        m->body->arm_end[p] = position < path->length && position > last_guard ? position : last_guard;
    }
    return matter;
}

/* What all paths compute stands for itself, unless no one needs it: an idle reader would break a sum's chain. */
static void list_needed(const merger *m)
{
    nd_body *body = m->body;
    const nd_path *first = m->loop->paths;
    m->needed[body->list_entry] = m->needed[body->strays] = true;
    for (int position = 0; position < first->length; position++)
        if (is_common(m, 0, position) &&
            (m->outlives[0][position] || nd_example_of(m->loop, first)[position].uses == 0))
            m->needed[m->formula_at[0][position]] = true;
    for (size_t id = body->formulas.count - 1; id > 0; id--)
        for (int k = 0; m->needed[id] && k < ND_OPERANDS; k++)
            m->needed[body->formulas.all[id].in[k]] = true;
    for (size_t id = 1; id < body->formulas.count; id++)
        if (m->needed[id])
            body->needed[body->needed_count++] = (int)id;
    for (int p = 0; p < m->loop->path_count; p++)
        for (int position = 0; position < m->loop->paths[p].length; position++)
            if (!body->stands_for[p][position] && is_common(m, p, position) && m->needed[m->formula_at[p][position]])
                body->stands_for[p][position] = m->formula_at[p][position];
}

bool nd_merge_paths(nd_body *body, nd_branching *loop, const nd_ref *results, size_t count)
{
    nd_formulas *f = &body->formulas;
    merger m = {.body = body, .loop = loop, .all = (1U << loop->path_count) - 1};
    m.computed_by = nd_scratch_take(&loop->scratch, ND_MOST_FORMULAS, sizeof *m.computed_by);
    m.needed = nd_scratch_take(&loop->scratch, ND_MOST_FORMULAS, sizeof *m.needed);
    body->needed = nd_scratch_take(&loop->scratch, ND_MOST_FORMULAS, sizeof *body->needed);
    m.formula_at = nd_scratch_take(&loop->scratch, (size_t)loop->path_count, sizeof *m.formula_at);
    m.outlives = nd_scratch_take(&loop->scratch, (size_t)loop->path_count, sizeof *m.outlives);
    body->stands_for = nd_scratch_take(&loop->scratch, (size_t)loop->path_count, sizeof *body->stands_for);
    nd_formulas_init(f, loop->tape);
    if (f->failed || loop->scratch.failed)
        return false;
    int list_entries[ND_MOST_PATHS] = {0}, zeros[ND_MOST_PATHS] = {0};
    for (int p = 0; p < loop->path_count; p++) {
        write_path(&m, p);
        list_entries[p] = formula_of_read(&m, p, ND_OPERANDS * loop->paths[p].length);
        zeros[p] = f->zero;
    }
    body->list_entry = choose(&m, list_entries, 0, m.all, 0);
    body->strays = choose(&m, zeros, f->one, m.all, 0);
    body->strays = body->strays == f->zero ? 0 : body->strays;
    merge_variables(&m);
    note_later_reads(&m, results, count);
    merge_leavings(&m);
    bool outcomes_matter = find_arm_ends(&m);
    list_needed(&m);
    return outcomes_matter && !f->failed;
}
