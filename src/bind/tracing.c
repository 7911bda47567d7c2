/* The recording's side of an inner solve. That runs twice: on plain values, with the recording set aside; and then,
 * if it read anything recorded, its function is traced on stand-ins for its arguments. */
#include "bind/tracing.h"

#include <stdlib.h>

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

/* Takes the guards from `first` on that depend on the arguments off the tape. Returns 1 where they all hold, or 0. */
static nd_id take_guards(lua_State *L, size_t first, const nd_id *arguments, size_t count)
{
    nd_tape *tape = &nd_context_of(L)->active->tape;
    nd_graph *graph = tape->graph;
    for (size_t g = first; g < tape->guard_count; g++)
        nd_node_of(L, &(nd_value){.ref = tape->guards[g].comparison});
    bool *depends = first < tape->guard_count ? nd_find_dependents(graph, arguments, count) : NULL;
    nd_id condition = ND_ONE;
    size_t kept = first;
    for (size_t g = first; depends && g < tape->guard_count; g++) {
        nd_id outcome = nd_lower(tape, tape->guards[g].comparison);
        if (outcome < arguments[0] || !depends[outcome - arguments[0]]) {
            tape->guards[kept++] = tape->guards[g];
            continue;
        }
        outcome = tape->guards[g].held ? outcome : nd_map(graph, ND_SUB, ND_ONE, outcome, ND_ZERO);
        condition = nd_times(graph, condition, outcome);
    }
    free(depends);
    tape->guard_count = kept;
    tape->settled_guards = tape->settled_guards < kept ? tape->settled_guards : kept;
    return condition;
}

/* core.trace(f, argument, value, ...) -> f's result on those, one or two, in the order that they were made. If it
 * compared them, also a number that is 1 on the branches that it took and otherwise 0, and a key for those. */
static int l_trace(lua_State *L)
{
    nd_tape *tape = &active_recording(L)->tape;
    size_t count = lua_gettop(L) > 3 ? 2 : 1, first_guard = tape->guard_count;
    nd_id arguments[2];
    lua_settop(L, 1 + 2 * (int)count);
    lua_pushvalue(L, 1);
    for (int k = 0; k < (int)count; k++) {
        arguments[k] = nd_check_argument(L, 2 + 2 * k);
        luaL_argcheck(L, k == 0 || arguments[1] > arguments[0], 4, "out of order");
        push_as_node(L, 3 + 2 * k, arguments[k]);
    }
    bool may_merge = tape->may_merge;
    tape->may_merge = false;
    lua_call(L, (int)count, 1);
    nd_id condition = take_guards(L, first_guard, arguments, count);
    tape->may_merge = may_merge;
    if (condition == ND_ONE)
        return 1;
    nd_push_number(L, nd_context_of(L), 1, nd_tape_element(tape, condition, 0));
    lua_pushinteger(L, condition);
    return 3;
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
    static const luaL_Reg functions[] = {{"aside", l_aside},     {"apart", l_apart},       {"argument", l_argument},
                                         {"trace", l_trace},     {"evaluate", l_evaluate}, {"insist", l_insist},
                                         {"abandon", l_abandon}, {"blame", l_blame},       {NULL, NULL}};
    nd_add_functions(L, functions);
}
