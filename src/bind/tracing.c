/* The recording's side of an inner solve. That runs twice: on plain values, with the recording set aside; and then,
 * if it read anything recorded, its function is traced on stand-ins for its arguments. */
#include "bind/tracing.h"

#include <stdlib.h>

#include "inner/breaks.h"
#include "inner/choice.h"
#include "inner/nodes.h"
#include "linalg/vector.h"

/* On single numbers, in a recording of its own; beyond this, a loop is waiting for an == that cannot come. */
enum { MOST_OPERATIONS = 1 << 22 };

static nd_recording *active_recording(lua_State *L)
{
    nd_recording *recording = nd_context_of(L)->active;
    if (!recording)
        nd_fail(L, "nothing is being recorded");
    return recording;
}

nd_graph *nd_active_graph(lua_State *L)
{
    return &active_recording(L)->replay.graph;
}

nd_id nd_check_argument(lua_State *L, int index)
{
    const nd_graph *graph = nd_active_graph(L);
    size_t id = nd_check_count(L, index, "an argument");
    if (graph->failed)
        nd_fail_for_memory(L);
    luaL_argcheck(L, id < graph->count && nd_is_argument(graph, (nd_id)id), index, "not an argument");
    return (nd_id)id;
}

nd_id nd_check_column(lua_State *L, int index, size_t rows)
{
    nd_graph *graph = nd_active_graph(L);
    nd_value value = nd_check_value(L, index, "an inner function");
    if (value.array && (value.array->rows != rows || value.array->columns != 1))
        nd_fail(L, "an inner function gave %s, where %d values are needed", nd_describe(L, value.array), (int)rows);
    return nd_expand(graph, nd_node_of(L, &value), rows, 1);
}

static void push_as_node(lua_State *L, int index, nd_id node)
{
    nd_value value = nd_check_value(L, index, "an inner function");
    const nd_context *context = nd_context_of(L);
    if (context->active->replay.graph.failed)
        nd_fail_for_memory(L);
    size_t size = value.array ? nd_entries(value.array) : 1;
    luaL_argcheck(L, size == nd_size_of(&context->active->replay.graph, node), index, "not of the node's size");
    if (value.array)
        nd_bind_node(L, nd_push_twin(L, value.array), node);
    else
        nd_push_number(L, context, value.number, nd_tape_element(&context->active->tape, node, 0));
}

int nd_push_solved(lua_State *L, int index, nd_id node)
{
    if (node == ND_NONE)
        nd_fail(L, "an integral or an ODE depends on over %d numbers that vary", (int)ND_MOST_INNER_VARIABLES);
    push_as_node(L, index, node);
    return 1;
}

/* Calls the function at the bottom of the stack on the rest, with `inner` active in place of whatever was. Returns
 * whether it succeeded, and sets `touched`. */
static bool call_within(lua_State *L, nd_recording *inner, bool *touched)
{
    nd_context *context = nd_context_of(L);
    nd_recording *active = context->active, *open = context->open;
    if (active)
        active->is_aside = true, active->was_touched = false;
    if (inner)
        inner->outer = open, context->open = inner;
    context->active = inner;
    bool done = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0) == LUA_OK;
    context->active = active, context->open = open;
    *touched = active && active->was_touched;
    if (active)
        active->is_aside = false;
    return done;
}

/* core.aside(f, ...) -> whether f read values of the active recording, which it saw as plain; and f's results */
static int l_aside(lua_State *L)
{
    bool touched = false;
    luaL_checkany(L, 1);
    if (!nd_context_of(L)->active)
        lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    else if (!call_within(L, NULL, &touched))
        return lua_error(L);
    luaL_checkstack(L, 1, NULL);
    lua_pushboolean(L, touched);
    lua_insert(L, 1);
    return lua_gettop(L);
}

/* core.apart(f, ...) -> true and f's results, from a recording that ends with the call; or false and the reason */
static int l_apart(lua_State *L)
{
    luaL_checkany(L, 1);
    nd_recording *recording = nd_recording_new(1, &(double){0});
    if (!recording)
        nd_fail_for_memory(L);
    recording->serial = nd_next_serial(nd_context_of(L));
    recording->operations_left = MOST_OPERATIONS;
    bool touched, done = call_within(L, recording, &touched);
    char reason[ND_REASON_SIZE];
    memcpy(reason, recording->abandoned, sizeof reason);
    nd_recording_free(recording);
    if (reason[0]) {
        lua_settop(L, 0);
        lua_pushstring(L, reason);
    }
    luaL_checkstack(L, 1, NULL);
    lua_pushboolean(L, done && !reason[0]);
    lua_insert(L, 1);
    return lua_gettop(L);
}

/* core.argument(rows) -> a stand-in */
static int l_argument(lua_State *L)
{
    nd_replay *replay = &active_recording(L)->replay;
    lua_pushinteger(L, nd_new_argument(&replay->graph, replay->point, nd_check_count(L, 1, "the rows")));
    return 1;
}

/* Takes the guards from `first` on that depend on the arguments off the tape, and pushes their turns as a string. */
static void take_guards(lua_State *L, size_t first, const nd_id *arguments, size_t count)
{
    nd_tape *tape = &nd_context_of(L)->active->tape;
    for (size_t g = first; g < tape->guard_count; g++)
        nd_node_of(L, &(nd_value){.ref = tape->guards[g].comparison});
    luaL_Buffer path;
    luaL_buffinitsize(L, &path, (tape->guard_count - first) * sizeof(nd_turn));
    bool *depends = first < tape->guard_count ? nd_find_dependents(tape->graph, arguments, count) : NULL;
    size_t kept = first;
    for (size_t g = first; depends && g < tape->guard_count; g++) {
        nd_turn turn = {nd_lower(tape, tape->guards[g].comparison), tape->guards[g].held};
        if (turn.comparison < arguments[0] || !depends[turn.comparison - arguments[0]])
            tape->guards[kept++] = tape->guards[g];
        else
            luaL_addlstring(&path, (const char *)&turn, sizeof turn);
    }
    free(depends);
    tape->guard_count = kept;
    tape->settled_guards = tape->settled_guards < kept ? tape->settled_guards : kept;
    luaL_pushresult(&path);
}

static bool is_floor(const nd_tape_entry *entry)
{
    return entry->code == ND_FLOOR || entry->code == ND_CEIL;
}

/* Whether a number was rounded, from this entry on, and reaches neither the result nor the path, which are on top of
 * the stack. It has then been read in a way that leaves no trace, as by ==. */
static bool has_lost_floor(lua_State *L, size_t first)
{
    nd_tape *tape = &nd_context_of(L)->active->tape;
    size_t end = tape->count, bytes;
    while (first < end && !is_floor(&tape->entries[first]))
        first++;
    if (first == end)
        return false;
    nd_value result = nd_check_value(L, lua_gettop(L) - 1, "an inner function");
    const nd_turn *turns = (const void *)lua_tolstring(L, -1, &bytes);
    size_t count = bytes / sizeof *turns;
    nd_id *outputs = lua_newuserdatauv(L, (count + 1) * sizeof *outputs, 0);
    for (size_t k = 0; k < count; k++)
        outputs[k] = turns[k].comparison;
    outputs[count] = nd_node_of(L, &result);
    bool *needed = nd_find_needed(tape->graph, outputs, count + 1), is_lost = false;
    for (const nd_tape_entry *entry = tape->entries + first; needed && entry < tape->entries + end; entry++)
        is_lost |= is_floor(entry) && (entry->node < 0 || !needed[entry->node]);
    free(needed);
    lua_pop(L, 1);
    return is_lost;
}

/* core.trace(f, has_plain_floors, argument, value, ...) -> f's result on those, one or two, in the order that they
 * were made; its path, which is empty unless it compared them; and whether it needs plain floors. */
static int l_trace(lua_State *L)
{
    enum { FUNCTION = 1, HAS_PLAIN_FLOORS, ARGUMENTS };
    nd_recording *recording = active_recording(L);
    nd_tape *tape = &recording->tape;
    size_t count = lua_gettop(L) > ARGUMENTS + 1 ? 2 : 1, first_guard = tape->guard_count, first_entry = tape->count;
    nd_id arguments[2];
    lua_settop(L, HAS_PLAIN_FLOORS + 2 * (int)count);
    lua_pushvalue(L, FUNCTION);
    for (int k = 0; k < (int)count; k++) {
        arguments[k] = nd_check_argument(L, ARGUMENTS + 2 * k);
        luaL_argcheck(L, k == 0 || arguments[1] > arguments[0], ARGUMENTS + 2, "out of order");
        push_as_node(L, ARGUMENTS + 2 * k + 1, arguments[k]);
    }
    bool may_merge = tape->may_merge, had_plain_floors = recording->has_plain_floors;
    tape->may_merge = false;
    recording->has_plain_floors |= lua_toboolean(L, HAS_PLAIN_FLOORS);
    lua_call(L, (int)count, 1);
    take_guards(L, first_guard, arguments, count);
    tape->may_merge = may_merge;
    recording->has_plain_floors = had_plain_floors;
    lua_pushboolean(L, has_lost_floor(L, first_entry));
    return 3;
}

static nd_branch check_branch(lua_State *L, int path, int result)
{
    nd_value value = nd_check_value(L, result, "an inner function");
    const nd_graph *graph = nd_active_graph(L);
    size_t bytes = 0;
    const void *turns = lua_type(L, path) == LUA_TSTRING ? lua_tolstring(L, path, &bytes) : NULL;
    nd_branch branch = {turns, bytes / sizeof(nd_turn), nd_node_of(L, &value)};
    luaL_argcheck(L, branch.count > 0, 1, "not a path");
    for (size_t k = 0; k < branch.count; k++) {
        nd_id id = branch.turns[k].comparison;
        luaL_argcheck(L, (size_t)id < graph->count && nd_size_of(graph, id) == 1, 1, "not a path");
    }
    return branch;
}

/* core.choose(paths, results) -> the result of whichever path is taken; and 1, or 0 where it is none of them */
static int l_choose(lua_State *L)
{
    enum { PATHS = 1, RESULTS, WIDEST };
    luaL_checktype(L, PATHS, LUA_TTABLE);
    luaL_checktype(L, RESULTS, LUA_TTABLE);
    lua_settop(L, RESULTS);
    lua_pushnumber(L, 0);
    size_t count = lua_rawlen(L, PATHS);
    luaL_argcheck(L, count > 0, PATHS, "no paths");
    nd_branch *branches = lua_newuserdatauv(L, count * sizeof *branches, 0);
    for (size_t k = 0; k < count; k++) {
        lua_rawgeti(L, PATHS, (lua_Integer)k + 1);
        lua_rawgeti(L, RESULTS, (lua_Integer)k + 1);
        branches[k] = check_branch(L, lua_gettop(L) - 1, lua_gettop(L));
        const nd_array *result = nd_test_array(L, -1), *widest = nd_test_array(L, WIDEST);
        luaL_argcheck(L, !result || (result->columns == 1 && (!widest || widest->rows == result->rows)), RESULTS,
                      "of unequal shapes");
        if (result)
            lua_copy(L, -1, WIDEST);
        lua_pop(L, 2);
    }
    nd_choice choice = nd_choose(nd_active_graph(L), branches, count);
    push_as_node(L, WIDEST, choice.result);
    nd_push_number(L, nd_context_of(L), 1, nd_tape_element(&active_recording(L)->tape, choice.is_known, 0));
    return 2;
}

bool nd_close_plainly(nd_graph *graph, nd_traced traced, nd_closure *closure, nd_plain_operands *operands)
{
    *operands = (nd_plain_operands){0};
    nd_id *nodes = nd_close(graph, traced, 0, closure);
    operands->views = nd_graph_allocate(graph, closure->operands, sizeof *operands->views);
    bool is_ready = operands->views && nd_program_compile(&operands->program, graph, nodes, closure->operands) &&
                    nd_program_run(&operands->program, ND_WITH_DIRECTION);
    for (size_t k = 0; is_ready && k < closure->operands; k++)
        operands->views[k].values = (double *)operands->program.output[k];
    free(nodes);
    return is_ready;
}

void nd_plain_operands_free(nd_plain_operands *operands)
{
    nd_program_free(&operands->program);
    free(operands->views);
}

/* core.unknown_stretches(is_known, from, to, x, y, value) -> the ends of each stretch of x, in turn, on which the
 * number is 0. A second stand-in, if there is one, is held at its value. */
static int l_unknown_stretches(lua_State *L)
{
    enum { IS_KNOWN = 1, FROM, TO, X, Y, VALUE };
    size_t count = lua_isnoneornil(L, Y) ? 1 : 2;
    nd_id arguments[2] = {nd_check_argument(L, X), count > 1 ? nd_check_argument(L, Y) : ND_NONE};
    nd_id is_known = nd_check_column(L, IS_KNOWN, 1);
    nd_graph *graph = nd_active_graph(L);
    const nd_array *held = count > 1 ? nd_check_data(L, VALUE, "a state") : NULL;
    luaL_argcheck(L, nd_size_of(graph, *arguments) == 1, X, "not a number");
    luaL_argcheck(L, !held || (arguments[0] < arguments[1] && nd_entries(held) == nd_size_of(graph, arguments[1])), Y,
                  "unlike its value");
    double from = luaL_checknumber(L, FROM), to = luaL_checknumber(L, TO);
    double *ends = nd_push_buffer(L, sizeof(double[2]) * ND_MOST_PIECES)->data;

    nd_closure closure;
    nd_plain_operands operands;
    nd_breaks breaks = {0};
    size_t found = 0;
    if (nd_close_plainly(graph, (nd_traced){arguments, count, &is_known, 1, 0}, &closure, &operands) &&
        nd_open_breaks(&breaks, &closure) && breaks.partitions) {
        nd_feed_breaks(&breaks, 1, &(nd_view){.values = held ? nd_values(held) : NULL}, count - 1);
        nd_feed_breaks(&breaks, count, operands.views, closure.operands);
        const nd_partition *p = breaks.partitions;
        for (size_t k = 0, pieces = nd_find_breaks(&breaks, &from, &to) ? p->count : 0; k < pieces; k++)
            if (p->pieces[k].is_zero) {
                ends[found++] = p->pieces[k].from;
                ends[found++] = k + 1 < pieces ? p->pieces[k + 1].from : nd_max(from, to);
            }
    }
    nd_close_breaks(&breaks);
    nd_plain_operands_free(&operands);
    nd_closure_free(&closure);
    nd_push_array_of(L, found, 1, false, ends);
    return 1;
}

/* core.evaluate(vector) -> what the recording gives for it, which must not depend on the point */
static int l_evaluate(lua_State *L)
{
    size_t rows = nd_check_array(L, 1, "evaluate")->rows;
    nd_id node = nd_check_column(L, 1, rows);
    double *values = nd_values(nd_new_array(L, rows, 1, false));
    nd_program program;
    if (nd_program_compile(&program, nd_active_graph(L), &node, 1) && nd_program_run(&program, ND_WITH_DIRECTION))
        nd_copy(rows, program.output[0], values);
    else
        nd_fill(rows, NAN, values);
    nd_program_free(&program);
    return 1;
}

/* core.insist(value): the recording holds only where this has no NaN. */
static int l_insist(lua_State *L)
{
    nd_tape *tape = &active_recording(L)->tape;
    nd_value value = nd_check_value(L, 1, "insist");
    nd_id node = nd_node_of(L, &value);
    nd_id missing = nd_total(tape->graph, nd_map(tape->graph, ND_NOT_EQUAL, node, node, ND_ZERO));
    nd_tape_guard(tape, ND_EQUAL, nd_tape_element(tape, missing, 0), nd_tape_constant(tape, 0), true, 0);
    return 0;
}

/* core.abandon(reason): gives the active recording up. */
static int l_abandon(lua_State *L)
{
    nd_abandon(L, active_recording(L)->serial, luaL_checkstring(L, 1));
    return 0;
}

/* core.blame(reason): tells a recording that seeks the first value that is not finite. */
static int l_blame(lua_State *L)
{
    nd_recording *recording = nd_context_of(L)->active;
    if (recording && recording->blaming) {
        recording->blamed |= !recording->abandoned[0];
        nd_abandon(L, recording->serial, luaL_checkstring(L, 1));
    }
    return 0;
}

void nd_open_tracing(lua_State *L)
{
    static const luaL_Reg functions[] = {{"aside", l_aside},
                                         {"apart", l_apart},
                                         {"argument", l_argument},
                                         {"trace", l_trace},
                                         {"evaluate", l_evaluate},
                                         {"insist", l_insist},
                                         {"abandon", l_abandon},
                                         {"blame", l_blame},
                                         {"choose", l_choose},
                                         {"unknown_stretches", l_unknown_stretches},
                                         {NULL, NULL}};
    nd_add_functions(L, functions);
}
