/* The methods of a session that ask for the verdict and its frame. */
#include "verdict/verdict.h"
#include "bind/restriction.h"
#include "verdict/constrained.h"
#include "verdict/jumps.h"
#include "verdict/refine.h"

#define TEXT_OF(NAME, text) text,

/* Pushes the list of the parameters that have a mark. */
static void push_marked(lua_State *L, const nd_transform *transform, const uint8_t *marks, int bit)
{
    lua_Integer count = 0, parameter = 0;
    lua_newtable(L);
    for (const nd_block *block = transform->blocks; block < transform->blocks + transform->block_count; block++) {
        /* The entries of a joint domain move together, but in an ordered list a gap moves only those after it. */
        bool ordered = block->domain == ND_ORDERED, joint = nd_joint_rules(block->domain) && !ordered;
        uint8_t shared = 0;
        for (size_t i = block->domain == ND_SIMPLEX; joint && i < block->size; i++)
            shared |= *marks++;
        for (size_t i = 0; i < block->size; i++) {
            parameter++;
            if (!joint)
                shared = (uint8_t)(*marks++ | (ordered ? shared : 0));
            if (shared >> bit & 1) {
                lua_pushinteger(L, parameter);
                lua_rawseti(L, -2, ++count);
            }
        }
    }
}

static void push_evidence(lua_State *L, const nd_session *s, const nd_verdict *verdict, const uint8_t *whole_marks)
{
    static const char *const marks[] = {ND_MARKS(TEXT_OF)}, *const causes[] = {ND_CAUSES(TEXT_OF)};
    uint8_t seen = 0;
    lua_Integer rank = 0;
    for (size_t i = 0; i < s->problem.n; i++) {
        seen |= verdict->marks[i];
        rank += !(verdict->marks[i] & (ND_REDUNDANT | ND_NO_EFFECT));
    }
    for (size_t i = 0; whole_marks != verdict->marks && i < s->transform.variables; i++)
        seen |= whole_marks[i];
    lua_createtable(L, 0, 8);
    lua_pushstring(L, nd_status_name(verdict->status));
    lua_setfield(L, -2, "status");
    lua_pushstring(L, causes[verdict->cause]);
    lua_setfield(L, -2, "cause");
    lua_pushinteger(L, rank);
    lua_setfield(L, -2, "rank");
    nd_set_number_field(L, "noise", verdict->noise);
    nd_set_number_field(L, "accuracy", verdict->accuracy);
    lua_newtable(L);
    for (int bit = 0; bit < ND_MARK_COUNT; bit++)
        if (seen >> bit & 1) {
            push_marked(L, &s->transform, whole_marks, bit);
            if (lua_rawlen(L, -1) > 0)
                lua_setfield(L, -2, marks[bit]);
            else
                lua_pop(L, 1);
        }
    lua_setfield(L, -2, "marks");
    if (seen) {
        lua_pushlstring(L, (const char *)verdict->marks, s->problem.n);
        lua_setfield(L, -2, "variables");
    }
}

static nd_ending read_ending(lua_State *L)
{
    static const char *const stops[] = {ND_STATUSES(TEXT_OF) NULL};
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_getfield(L, 2, "stop");
    return (nd_ending){.stop = (nd_status)luaL_checkoption(L, -1, NULL, stops),
                       .named = nd_flag_field(L, 2, "named"),
                       .fixed_steps = nd_flag_field(L, 2, "fixed_steps"),
                       .exact = nd_flag_field(L, 2, "exact"),
                       .is_fit = nd_flag_field(L, 2, "is_fit"),
                       .bracketed = nd_flag_field(L, 2, "bracketed")};
}

/* A verdict that needs more evaluations than it is allowed counts as a stall, and leaves the solve its budget. */
static void judge_within(nd_session *s, const nd_evaluator *f, nd_ending ending, double allowance, nd_verdict *verdict)
{
    nd_budget *budget = &s->budget;
    size_t most = budget->max_evaluations;
    if ((double)budget->evaluations + allowance < (double)most)
        budget->max_evaluations = budget->evaluations + (size_t)allowance;
    nd_judge_minimum(f, ending, &s->point, verdict);
    if (budget->stop == ND_MAX_EVALUATIONS && budget->max_evaluations < most) {
        budget->stop = ND_RUNNING;
        s->hessians.known = false;
        verdict->status = ND_STALLED;
    }
    budget->max_evaluations = most;
}

/* session:judge(ending) -> a nadir.Verdict. With ending.root, the point is judged as a root. */
static int l_judge(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n;
    nd_ending ending = read_ending(L);
    bool as_root = nd_flag_field(L, 2, "root");
    luaL_argcheck(L, !as_root || s->problem.m == n, 2, "a root needs an equation for each unknown");
    nd_chart *chart = nd_chart_of(s);
    nd_verdict verdict = {.marks = nd_push_buffer(L, n)->data};
    uint8_t *whole_marks = chart ? nd_push_buffer(L, chart->l.n)->data : verdict.marks;
    double *better = verdict.better.x = nd_values(nd_new_array(L, 2 * n + 1, 1, false));
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    if (as_root)
        nd_judge_root(&f, ending, s->point.x, &verdict);
    else if (s->restriction && !chart && ending.stop == ND_NOT_FINITE)
        verdict.status = s->budget.stop ? s->budget.stop : ND_NOT_FINITE, verdict.better.value = NAN;
    else if (s->restriction && !chart)
        nd_judge_by_kkt(&f, &s->restriction->constraints, &s->point, &verdict);
    else
        judge_within(s, &f, ending, nd_number_field(L, 2, "allowance", INFINITY), &verdict);
    if (chart)
        nd_carry_verdict(chart, s->point.x, &verdict, whole_marks);
    s->is_verified = !as_root && verdict.status == ND_CONVERGED;
    s->verified_value = s->point.value;
    nd_leave(L, s);
    push_evidence(L, s, &verdict, whole_marks);
    if (!isnan(verdict.better.value)) {
        nd_fill(n, NAN, better + n);
        better[2 * n] = verdict.better.value;
        lua_pushvalue(L, -2);
        lua_setfield(L, -2, "better");
    }
    return 1;
}

static bool measure(nd_session *s, nd_frame *frame, nd_point *at)
{
    nd_copy(frame->n, nd_place_of_hessian(s, frame->f), at->x);
    if (!nd_frame_measure(frame, at))
        return false;
    frame->noise = frame->differenced ? nd_noise(frame->f, at->x, at->value) : 0;
    return true;
}

/* Fills `axes` with those of the frame, and then with the profile of each redundant variable. Returns their number,
 * or SIZE_MAX where a variable has no curvature of its own. */
static size_t find_axes(nd_frame *frame, const uint8_t *marks, bool *include, double *sizes, double *axes)
{
    const uint8_t held = ND_ON_BOUND | ND_NO_EFFECT | ND_UNBOUNDED;
    size_t n = frame->n;
    for (size_t i = 0; i < n; i++) {
        include[i] = !(marks[i] & (held | ND_REDUNDANT));
        sizes[i] = 1 / frame->units[i];
    }
    nd_frame_factor(frame, include, sizes);
    for (size_t k = 0; k < frame->rank; k++)
        nd_frame_axis(frame, k, 1, axes + k * n);
    size_t count = frame->rank;
    if (count < frame->included)
        return SIZE_MAX;
    for (size_t i = 0; i < n; i++)
        if (!(marks[i] & held) && marks[i] & ND_REDUNDANT)
            nd_frame_profile(frame, i, 1 / frame->units[i], axes + count++ * n);
    return count;
}

/* session:axes(variables, second_opinion) -> a matrix A in the search variables, a rank r, the factor
 * by which collinearity amplifies rounding, and whether differences were used. The first r columns
 * give the inverse Hessian as A A', with the variables held that the verdict set aside; any others run along its
 * ridges. Nothing, where that Hessian is not positive definite. */
static int l_axes(lua_State *L)
{
    nd_session *s = nd_enter(L);
    size_t n = s->problem.n, count = SIZE_MAX;
    const char *given = luaL_optstring(L, 2, NULL);
    luaL_argcheck(L, !given || lua_rawlen(L, 2) == n, 2, "not the marks of this solve");
    nd_evaluator f = nd_evaluator_of(s, lua_toboolean(L, 3) ? ND_SECOND_OPINION : ND_PRECISE);
    luaL_argcheck(L, n <= ND_MOST_DENSE, 1, "too many variables");
    f.form = ND_WHOLE_ONLY;
    nd_array *axes = nd_new_array(L, n, n, true);
    nd_scratch scratch = {0};
    nd_frame frame;
    nd_frame_init(&frame, &f, &scratch);
    nd_point at = nd_new_point(&scratch, n);
    const uint8_t *marks = given ? (const uint8_t *)given : nd_scratch_take(&scratch, n, 1);
    bool *include = nd_scratch_take(&scratch, n, sizeof *include);
    double *sizes = nd_scratch_doubles(&scratch, n);
    if (nd_have_memory(&s->budget, &scratch) && measure(s, &frame, &at))
        count = find_axes(&frame, marks, include, sizes, nd_values(axes));
    double amplification = nd_frame_amplification(&frame);
    nd_scratch_free(&scratch);
    nd_leave(L, s);
    if (count == SIZE_MAX || s->budget.stop)
        return 0;
    if (count < n)
        nd_push_array_of(L, n, count, true, nd_values(axes));
    lua_pushinteger(L, (lua_Integer)frame.rank);
    lua_pushnumber(L, amplification);
    lua_pushboolean(L, frame.differenced);
    return 4;
}

/* Guards on data alone hold at every point. */
static bool holds_everywhere(const nd_replay *replay)
{
    return replay && !nd_varies(&replay->graph, replay->guards);
}

/* session:may_jump() -> false where a recording has too few breaks to have one for each row */
static int l_may_jump(lua_State *L)
{
    enum { FEWEST_ROWS = 16 };
    const nd_recording *recording = nd_enter(L)->objective.model.recording;
    lua_pushboolean(L, !recording || recording->replay.kinks.breaks +
                                             (holds_everywhere(&recording->replay) ? 0 : recording->guard_count) >=
                                         FEWEST_ROWS);
    return 1;
}

/* session:jumps(step, curvature) -> see nd_jumps_matter */
static int l_jumps(lua_State *L)
{
    nd_session *s = nd_enter(L);
    const nd_array *step = nd_check_data(L, 2, "a solve inside the function");
    luaL_argcheck(L, nd_entries(step) == s->problem.n, 2, "wrong length");
    const nd_replay *replay = nd_replay_of(&s->objective.model);
    nd_evaluator f = nd_evaluator_of(s, ND_PRECISE);
    nd_error_axis axis = {nd_values(step), luaL_checknumber(L, 3), holds_everywhere(replay)};
    lua_pushboolean(L, nd_jumps_matter(&f, &s->point, axis));
    nd_leave(L, s);
    return 1;
}

const luaL_Reg nd_session_verdict_methods[] = {
    {"judge", l_judge}, {"axes", l_axes}, {"may_jump", l_may_jump}, {"jumps", l_jumps}, {NULL, NULL}};
