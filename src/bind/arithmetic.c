/* Element-by-element operations on numbers, recorded numbers and arrays: operators, nd.* and math.*. */
#include <gsl/gsl_errno.h>
#include <string.h>

#include "bind/calls.h"
#include "linalg/dense.h"
#include "linalg/vector.h"

#define FIRST_EXTRA lua_upvalueindex(ND_UPVALUES + 1)
#define SECOND_EXTRA lua_upvalueindex(ND_UPVALUES + 2)

static nd_ref ref_of(nd_tape *tape, nd_value value)
{
    return value.ref ? value.ref : nd_tape_constant(tape, value.number);
}

static void blame(lua_State *L, nd_recording *recording, const char *reason)
{
    recording->blamed |= !recording->abandoned[0];
    nd_abandon(L, recording->serial, reason);
}

static void blame_number(lua_State *L, nd_recording *recording, const nd_elementwise *row, const nd_value in[3])
{
    char text[120];
    if (row->operands == 1)
        snprintf(text, sizeof text, "%s of %g", row->name, in[0].number);
    else
        snprintf(text, sizeof text, "%s of %g and %g", row->name, in[0].number, in[1].number);
    blame(L, recording, text);
}

static void blame_array(lua_State *L, nd_recording *recording, int code, const nd_array *result)
{
    enum { LISTED = 5 };
    char rows[120] = "", text[260];
    size_t count = 0;
    for (size_t i = 0; i < nd_entries(result); i++)
        if (!isfinite(nd_values(result)[i]) && count++ < LISTED)
            snprintf(rows + strlen(rows), sizeof rows - strlen(rows), count > 1 ? ", %zu" : "%zu",
                     i % result->rows + 1);
    const char *name =
        code == ND_WHERE ? "a distribution outside its support (or nd.where)" : nd_elementwise_table[code].name;
    snprintf(text, sizeof text, "%s, in %zu of %zu entries (rows %s%s)", name, count, nd_entries(result), rows,
             count > LISTED ? ", ..." : "");
    if (count > 0)
        blame(L, recording, text);
}

/* Holds a number to those that round as it does. */
static void guard_rounding(nd_tape *tape, int code, nd_ref ref, double rounded)
{
    int comparison = code == ND_FLOOR ? ND_LESS : ND_LESS_EQUAL;
    double below = code == ND_FLOOR ? rounded : rounded - 1;
    nd_tape_guard(tape, comparison, ref, nd_tape_constant(tape, below), false, 0);
    nd_tape_guard(tape, comparison, ref, nd_tape_constant(tape, below + 1), true, 0);
}

static void push_scalar_map(lua_State *L, const nd_context *context, int code, const nd_value in[3])
{
    const nd_elementwise *row = &nd_elementwise_table[code];
    nd_ref refs[3] = {0}, ref = 0;
    double value = row->value(in[0].number, in[1].number, in[2].number);
    if ((code == ND_FLOOR || code == ND_CEIL) && in[0].ref && context->active->has_plain_floors) {
        guard_rounding(&context->active->tape, code, in[0].ref, value);
    } else if (in[0].ref | in[1].ref | in[2].ref) {
        if (context->active->operations_left == 0)
            nd_fail(L, "the recording runs far longer than a plain call; does a loop end on == or ~=?");
        context->active->operations_left--;
        if (context->active->blaming && !isfinite(value))
            blame_number(L, context->active, row, in);
        for (int k = 0; k < row->operands; k++)
            refs[k] = ref_of(&context->active->tape, in[k]);
        ref = nd_tape_map(&context->active->tape, code, refs);
    }
    nd_push_number(L, context, value, ref);
}

static _Noreturn void fail_shapes(lua_State *L, const char *who, const nd_array *a, const nd_array *b,
                                  const char *advice)
{
    const char *first = nd_describe(L, a);
    nd_fail(L, "%s: cannot combine %s with %s%s", who, first, nd_describe(L, b), advice);
}

/* Whether a vector lies along the matrix's rows, with one entry for each column. */
static bool lies_across(lua_State *L, const char *who, const nd_array *vector, const nd_array *matrix)
{
    bool down = vector->rows == matrix->rows, across = vector->rows == matrix->columns;
    nd_axis axis = vector->traits.down;
    bool laid_across = across && (!down || axis == matrix->traits.across);
    /* x - nd.transpose(x) means a table of pairs, which laying x across as well would turn into zeros. */
    if (matrix->traits.is_turned_column && vector->rows > 1 && (matrix->rows == 1 || (down && laid_across)))
        fail_shapes(L, who, vector, matrix,
                    ": write nd.columns(v) for the table of all pairs, or nd.transpose(v) to go entry by entry");
    if (!down && !across)
        fail_shapes(L, who, vector, matrix, "");
    if (down && across && vector->rows > 1 && !laid_across && axis != matrix->traits.down)
        fail_shapes(L, who, vector, matrix,
                    ": write nd.columns(v) for one entry per row, or nd.transpose(v) for one per column");
    return laid_across;
}

static bool stretches(size_t *length, size_t other)
{
    *length = *length == 1 ? other : *length;
    return other == 1 || other == *length;
}

static void merge_axes(nd_array *shape, const nd_value in[3])
{
    nd_traits operands[3];
    int count = 0;
    for (int k = 0; k < 3; k++) {
        const nd_array *matrix = in[k].array;
        if (matrix && matrix->is_matrix)
            operands[count++] = (nd_traits){.down = matrix->rows == shape->rows ? matrix->traits.down : 0,
                                            .across = matrix->columns == shape->columns ? matrix->traits.across : 0};
    }
    nd_merge_axes(&shape->traits, count, operands);
}

/* The axis that the vectors share; 0 if they have none, or disagree. */
static nd_axis common_axis(const nd_value in[3])
{
    nd_axis common = 0;
    for (int k = 0; k < 3; k++) {
        nd_axis axis = in[k].array ? in[k].array->traits.down : 0;
        if (axis && common && axis != common)
            return 0;
        common = axis ? axis : common;
    }
    return common;
}

/* Vectors must have one length. Matrices repeat a single row or column, and a vector to fit them. */
static nd_array shape_of_result(lua_State *L, const char *who, nd_value in[3], nd_view views[3])
{
    nd_array shape = {.rows = 1, .columns = 1};
    const nd_array *first = NULL;
    for (int k = 0; k < 3; k++) {
        const nd_array *matrix = in[k].array;
        views[k] = nd_view_of(&in[k]);
        if (!matrix || !matrix->is_matrix)
            continue;
        first = first ? first : matrix;
        shape.is_matrix = true;
        shape.traits.is_turned_column |= matrix->traits.is_turned_column;
        if (!stretches(&shape.rows, matrix->rows) || !stretches(&shape.columns, matrix->columns))
            fail_shapes(L, who, first, matrix, "");
    }
    if (shape.is_matrix)
        merge_axes(&shape, in);
    else
        shape.traits.down = common_axis(in);
    for (int k = 0; k < 3; k++) {
        const nd_array *vector = in[k].array;
        if (!vector || vector->is_matrix)
            continue;
        if (shape.is_matrix && lies_across(L, who, vector, &shape))
            views[k] = nd_matrix(views[k].values, 1, vector->rows);
        if (shape.is_matrix)
            continue;
        if (first && first->rows != vector->rows)
            fail_shapes(L, who, first, vector, "");
        first = vector;
        shape.rows = vector->rows;
    }
    return shape;
}

static nd_masking masking_of_result(int code, const nd_value in[3])
{
    nd_masking operands[3];
    for (int k = 0; k < 3; k++) {
        bool is_truth_value = !in[k].ref && (in[k].number == 0 || in[k].number == 1);
        operands[k] = in[k].array ? in[k].array->traits.masking : is_truth_value ? ND_MASK : ND_NO_MASK;
    }
    return nd_masking_of_map(code, operands, !in[0].array || !in[1].array);
}

static void push_array_map(lua_State *L, int code, nd_value in[3], const char *who)
{
    if (code == ND_POW && !in[1].array && !in[1].ref && in[1].number == 2) {
        code = ND_SQUARE;
        in[1].number = 0;
    }
    nd_view views[3];
    nd_array shape = shape_of_result(L, who, in, views);
    nd_value result = {.array = nd_new_array(L, shape.rows, shape.columns, shape.is_matrix)};
    result.array->traits = shape.traits;
    result.array->traits.is_turned_column &= shape.rows == 1;
    result.array->traits.masking = masking_of_result(code, in);
    for (int k = 0; k < 3; k++)
        views[k].values = nd_view_of(&in[k]).values;
    nd_operation operation = nd_map_operation(code);
    nd_call call = {&operation, views, nd_view_of(&result), 0};
    if (!nd_compute(&call))
        nd_fail_for_memory(L);
    if (!nd_call_is_live(L, &call, in))
        return;
    nd_recording *recording = nd_context_of(L)->active;
    if (recording->blaming)
        blame_array(L, recording, code, result.array);
    nd_record_call(L, &call, in, &result);
}

/* The result on top of the stack takes the names of the operands that have its columns, unless those disagree. */
static void inherit_names(lua_State *L, int first, const nd_value in[3])
{
    int result = lua_gettop(L);
    size_t columns = nd_test_array(L, result)->columns;
    const nd_array *named = NULL;
    for (int k = 0; k < 3; k++) {
        const nd_array *matrix = in[k].array;
        if (!matrix || !matrix->is_matrix || matrix->columns != columns)
            continue;
        if (lua_getiuservalue(L, first + k, ND_FIELDS) != LUA_TTABLE) {
            lua_pop(L, 1);
        } else if (named && named->traits.across != matrix->traits.across) {
            lua_settop(L, result);
            return;
        } else {
            named = matrix;
        }
    }
    if (named) {
        lua_settop(L, result + 1);
        lua_setiuservalue(L, result, ND_FIELDS);
    }
}

/* Takes the operands from stack position `first` on. */
static int push_map(lua_State *L, int code, int first, const char *who)
{
    const nd_context *context = nd_context_of(L);
    nd_value in[3] = {{0}};
    const nd_elementwise *row = &nd_elementwise_table[code];
    bool has_matrix = false;
    for (int k = 0; k < row->operands; k++) {
        nd_array *array = nd_test_array(L, first + k);
        if (!array && nd_to_number(L, context, first + k, &in[k]))
            continue;
        if (!array && nd_push_applied(L, first + k, row->name, first, row->operands))
            return 1;
        who = who ? who : lua_tostring(L, SECOND_EXTRA);
        in[k].array = array && array->buffer ? array : nd_check_value(L, first + k, who).array;
        has_matrix |= in[k].array->is_matrix;
    }
    if (in[0].array || in[1].array || in[2].array) {
        push_array_map(L, code, in, who);
        if (has_matrix)
            inherit_names(L, first, in);
    } else {
        push_scalar_map(L, context, code, in);
    }
    return 1;
}

/* Its upvalues are the operation and its name. */
static int l_map(lua_State *L)
{
    return push_map(L, (int)lua_tointeger(L, FIRST_EXTRA), 1, NULL);
}

#define OPERATOR(name, code, symbol)         \
    static int name(lua_State *L)            \
    {                                        \
        return push_map(L, code, 1, symbol); \
    }
OPERATOR(l_add, ND_ADD, "addition")
OPERATOR(l_subtract, ND_SUB, "subtraction")
OPERATOR(l_multiply, ND_MUL, "multiplication")
OPERATOR(l_divide, ND_DIV, "division")
OPERATOR(l_power, ND_POW, "a power")
OPERATOR(l_modulo, ND_MOD, "a remainder")
OPERATOR(l_negate, ND_NEG, "negation")

/* False unless it is a plain number, or one of this recording. */
static inline bool take_operand(lua_State *L, int index, const nd_recording *recording, nd_value *operand)
{
    const nd_recorded_number *recorded = nd_test_recorded(L, index);
    if (recorded) {
        *operand = (nd_value){.number = recorded->value, .ref = recorded->ref};
        return recorded->serial == recording->serial;
    }
    *operand = (nd_value){.number = lua_tonumber(L, index)};
    return lua_type(L, index) == LUA_TNUMBER;
}

/* A long loop records little but these four operators, so their usual case takes the shortest way. */
static inline bool take_operands(lua_State *L, const nd_recording *recording, nd_value *a, nd_value *b)
{
    return recording && !recording->blaming && recording->operations_left > 0 && take_operand(L, 1, recording, a) &&
           take_operand(L, 2, recording, b);
}

static inline void push_recorded(lua_State *L, const nd_context *context, int code, nd_value a, nd_value b,
                                 double value)
{
    nd_tape *tape = &context->active->tape;
    nd_ref first = ref_of(tape, a), second = ref_of(tape, b);
    context->active->operations_left--;
    nd_push_number(L, context, value, nd_tape_map(tape, code, (nd_ref[3]){first, second}));
}

/* A long loop records little but these operators, so their usual case takes the shortest way. */
#define NUMBER_OPERATOR(general, code, value)           \
    static int general##_numbers(lua_State *L)          \
    {                                                   \
        const nd_context *context = nd_context_of(L);   \
        nd_value a, b;                                  \
        if (!take_operands(L, context->active, &a, &b)) \
            return general(L);                          \
        push_recorded(L, context, code, a, b, value);   \
        return 1;                                       \
    }
NUMBER_OPERATOR(l_add, ND_ADD, a.number + b.number)
NUMBER_OPERATOR(l_subtract, ND_SUB, a.number - b.number)
NUMBER_OPERATOR(l_multiply, ND_MUL, (a.number * b.number))
NUMBER_OPERATOR(l_divide, ND_DIV, a.number / b.number)
NUMBER_OPERATOR(l_power, ND_POW, b.number == 2 ? a.number * a.number : pow(a.number, b.number))

static int l_floor_divide(lua_State *L)
{
    l_divide(L);
    return push_map(L, ND_FLOOR, lua_gettop(L), "division");
}

static int l_log(lua_State *L)
{
    if (lua_isnoneornil(L, 2))
        return push_map(L, ND_LOG, 1, "nd.log");
    double base = lua_type(L, 2) == LUA_TNUMBER ? lua_tonumber(L, 2) : 0;
    if (base == 2 || base == 10)
        return push_map(L, base == 2 ? ND_LOG2 : ND_LOG10, 1, "nd.log");
    lua_settop(L, 2);
    for (int k = 1; k <= 2; k++) {
        push_map(L, ND_LOG, k, "nd.log");
        lua_replace(L, k);
    }
    return l_divide(L);
}

/* The line that is running and the line that called it, so that two uses of one helper are two sites. */
static uint32_t site_of(lua_State *L, int code, const nd_value *a, const nd_value *b)
{
    uint64_t site = (uint64_t)code << 2 | (a->ref != 0) << 1 | (b->ref != 0);
    lua_Debug frame;
    for (int level = 1; level <= 2 && lua_getstack(L, level, &frame) && lua_getinfo(L, "l", &frame); level++)
        site = site << 24 ^ (uint32_t)frame.currentline;
    return (uint32_t)nd_mix(site) | 1;
}

/* A comparison gives a Lua boolean, so the recording holds only while it comes out the same. */
static int compare(lua_State *L, int code)
{
    const nd_context *context = nd_context_of(L);
    nd_value a, b;
    if (!nd_to_number(L, context, 1, &a) || !nd_to_number(L, context, 2, &b)) {
        if (code == ND_EQUAL)
            return 0;
        if (nd_is_complex(L, 1) || nd_is_complex(L, 2))
            nd_fail(L, "complex numbers have no order; compare their re, im or nd.abs");
        if (nd_test_array(L, 1) || nd_test_array(L, 2))
            nd_fail(L, "an array cannot be compared with < or >: make a mask with nd.less or nd.greater, for nd.where");
        nd_fail(L, "attempt to compare a number with %s", luaL_typename(L, nd_test_recorded(L, 1) ? 2 : 1));
    }
    bool outcome = nd_elementwise_table[code].value(a.number, b.number, 0) != 0;
    if (a.ref | b.ref) {
        nd_tape *tape = &context->active->tape;
        nd_ref first = ref_of(tape, a);
        nd_tape_guard(tape, code, first, ref_of(tape, b), outcome, site_of(L, code, &a, &b));
        char *place = nd_recording_new_place(context->active);
        lua_Debug frame;
        if (place && lua_getstack(L, 1, &frame) && lua_getinfo(L, "Sl", &frame))
            snprintf(place, ND_PLACE_SIZE, "%s:%d", frame.short_src, frame.currentline);
    }
    lua_pushboolean(L, outcome);
    return 1;
}

static int l_less(lua_State *L)
{
    return compare(L, ND_LESS);
}

static int l_less_equal(lua_State *L)
{
    return compare(L, ND_LESS_EQUAL);
}

static int l_equal(lua_State *L)
{
    return compare(L, ND_EQUAL);
}

static void unwrap(lua_State *L, int index)
{
    const nd_recorded_number *recorded = nd_test_recorded(L, index);
    if (recorded) {
        lua_pushnumber(L, recorded->value);
        lua_replace(L, index);
    }
}

static int l_tostring(lua_State *L)
{
    unwrap(L, 1);
    luaL_tolstring(L, 1, NULL);
    return 1;
}

static int l_concatenate(lua_State *L)
{
    unwrap(L, 1);
    unwrap(L, 2);
    lua_concat(L, 2);
    return 1;
}

/* core.peek(number): its value, for a caller that keeps the dependence by other means. */
static int l_peek(lua_State *L)
{
    lua_settop(L, 1);
    unwrap(L, 1);
    return 1;
}

/* Its upvalues are one of math's C functions, and ours for recorded numbers and arrays. */
static int l_extended(lua_State *L)
{
    int count = lua_gettop(L);
    for (int k = 1; k <= count; k++)
        if (lua_type(L, k) != LUA_TNUMBER && (nd_test_recorded(L, k) || nd_test_array(L, k) || nd_is_complex(L, k))) {
            lua_pushvalue(L, SECOND_EXTRA);
            lua_insert(L, 1);
            lua_call(L, count, LUA_MULTRET);
            return lua_gettop(L);
        }
    return lua_tocfunction(L, FIRST_EXTRA)(L);
}

/* core.extend(original, ours). Only a C function without upvalues can run in another's frame; others stay as is. */
static int l_extend(lua_State *L)
{
    lua_settop(L, 2);
    if (lua_iscfunction(L, 1) && !lua_getupvalue(L, 1, 1))
        nd_push_function(L, l_extended, 2);
    else
        lua_settop(L, 1);
    return 1;
}

/* Sets a field of the table on top to the operations that are, or are not, comparisons that pass NaN on. */
static void add_operations(lua_State *L, const char *field, bool undecided_by_nan)
{
    lua_newtable(L);
    for (int code = 0; code < ND_ELEMENTWISE_COUNT; code++) {
        const char *name = nd_elementwise_table[code].name;
        if (!name || (code >= ND_LESS_OR_NAN && code <= ND_NOT_EQUAL_OR_NAN) != undecided_by_nan)
            continue;
        lua_pushinteger(L, code);
        lua_pushfstring(L, "nd.%s", name);
        nd_push_function(L, code == ND_LOG ? l_log : l_map, 2);
        lua_setfield(L, -2, name);
    }
    lua_setfield(L, -2, field);
}

void nd_open_arithmetic(lua_State *L)
{
    static const luaL_Reg operators[] = {{"__add", l_add},           {"__sub", l_subtract}, {"__mul", l_multiply},
                                         {"__div", l_divide},        {"__pow", l_power},    {"__mod", l_modulo},
                                         {"__idiv", l_floor_divide}, {"__unm", l_negate},   {"__lt", l_less},
                                         {"__le", l_less_equal},     {NULL, NULL}};
    static const luaL_Reg for_numbers[] = {
        {"__add", l_add_numbers},    {"__sub", l_subtract_numbers}, {"__mul", l_multiply_numbers},
        {"__div", l_divide_numbers}, {"__pow", l_power_numbers},    {"__eq", l_equal},
        {"__tostring", l_tostring},  {"__concat", l_concatenate},   {NULL, NULL}};
    static const luaL_Reg functions[] = {{"extend", l_extend}, {"peek", l_peek}, {NULL, NULL}};
    nd_add_functions(L, functions);
    lua_pushvalue(L, ND_ARRAY_METATABLE);
    nd_add_functions(L, operators);
    lua_pushvalue(L, ND_NUMBER_METATABLE);
    nd_add_functions(L, operators);
    nd_add_functions(L, for_numbers);
    lua_pushliteral(L, "nadir.number");
    lua_setfield(L, -2, "__metatable");
    lua_pop(L, 2);

    gsl_set_error_handler_off(); /* which would abort at an underflow */
    add_operations(L, "elementwise", false);
    add_operations(L, "comparisons", true);
}
