#include "branches/formulas.h"

#include <math.h>
#include <string.h>

#include "linalg/vector.h"

/* Ratios of probes that agree this well differ only by rounding. */
static const double SAME_RATIO = 1e-11;

static bool is_number(const nd_formula *formula)
{
    return formula->leaf.source == ND_FROM_FIXED && formula->leaf.ref < 0;
}

static bool is_linear(const nd_formulas *f, const nd_formula *formula)
{
    switch (formula->code) {
    case ND_ADD:
    case ND_SUB:
    case ND_NEG: return true;
    case ND_MUL: return is_number(&f->all[formula->in[0]]) || is_number(&f->all[formula->in[1]]);
    case ND_DIV: return is_number(&f->all[formula->in[1]]);
    default: return false;
    }
}

static double probe(const nd_formulas *f, const nd_formula *formula, int k)
{
    if (is_number(formula))
        return f->tape->constants[-formula->leaf.ref];
    if (!is_linear(f, formula))
        return nd_probe_entry((uint64_t)k, f->count);
    return nd_elementwise_table[formula->code].value(f->all[formula->in[0]].probes[k], f->all[formula->in[1]].probes[k],
                                                     0);
}

static bool are_equal(const nd_tape *tape, const nd_formula *a, const nd_formula *b)
{
    return a->code == b->code && memcmp(a->in, b->in, sizeof a->in) == 0 && a->leaf.source == b->leaf.source &&
           a->leaf.index == b->leaf.index && a->leaf.lag == b->leaf.lag &&
           nd_same_operand(tape, a->leaf.ref, b->leaf.ref);
}

static int share(nd_formulas *f, nd_formula formula)
{
    for (size_t id = 1; id < f->count; id++)
        if (are_equal(f->tape, &f->all[id], &formula))
            return (int)id;
    f->failed |= f->count == ND_MOST_FORMULAS || !nd_reserve(&f->all, &f->capacity, f->count + 1, sizeof formula);
    if (f->failed)
        return 0;
    for (int k = 0; k < ND_PROBES; k++)
        formula.probes[k] = probe(f, &formula, k);
    f->all[f->count] = formula;
    return (int)f->count++;
}

static int number(nd_formulas *f, double value)
{
    return nd_leaf(f, (nd_read){.source = ND_FROM_FIXED, .ref = nd_tape_constant(f->tape, value)});
}

void nd_formulas_init(nd_formulas *f, nd_tape *tape)
{
    *f = (nd_formulas){.tape = tape};
    nd_leaf(f, (nd_read){.source = ND_UNREAD});
    f->zero = number(f, 0);
    f->one = number(f, 1);
}

int nd_leaf(nd_formulas *f, nd_read read)
{
    bool is_last_value = read.source == ND_FROM_VARIABLE && read.lag == 1;
    return share(f, (nd_formula){.leaf = read, .code = ND_LEAF, .adds_to = is_last_value ? 1ULL << read.index : 0});
}

int nd_formula_of(nd_formulas *f, int code, const int in[ND_OPERANDS])
{
    nd_formula formula = {.code = code, .in = {in[0], in[1], in[2]}};
    if (code == ND_ADD || code == ND_SUB)
        formula.adds_to = f->all[in[0]].adds_to | (code == ND_ADD ? f->all[in[1]].adds_to : 0);
    return share(f, formula);
}

static int apply(nd_formulas *f, int code, int a, int b)
{
    return nd_formula_of(f, code, (int[ND_OPERANDS]){a, b});
}

static int where(nd_formulas *f, int condition, int x, int y)
{
    return nd_formula_of(f, ND_WHERE, (int[ND_OPERANDS]){condition, x, y});
}

int nd_increment(nd_formulas *f, int sum, int variable)
{
    nd_formula formula = f->all[sum];
    if (formula.code == ND_LEAF)
        return f->zero;
    int side = f->all[formula.in[0]].adds_to >> variable & 1 ? 0 : 1;
    int before = nd_increment(f, formula.in[side], variable), term = formula.in[1 - side];
    if (before != f->zero)
        return apply(f, formula.code, before, term);
    return formula.code == ND_ADD ? term : apply(f, ND_NEG, term, 0);
}

/* The c for which x - y is c (a - b), where the comparison is a < b or a <= b; 0 where there is none. */
static double ratio_of_gaps(const nd_formulas *f, int comparison, int x, int y)
{
    const nd_formula *test = &f->all[comparison], *a = &f->all[test->in[0]], *b = &f->all[test->in[1]];
    double first = 0;
    for (int k = 0; test->code != ND_EQUAL && k < ND_PROBES; k++) {
        double ratio = (f->all[x].probes[k] - f->all[y].probes[k]) / (a->probes[k] - b->probes[k]);
        first = k == 0 ? ratio : first;
        if (!(fabs(ratio - first) <= SAME_RATIO * fabs(first)))
            return 0;
    }
    return first;
}

/* Whether x - y is a straight line in a - b; if so, its slope and its value where they are equal. */
static bool is_straight(const nd_formulas *f, int comparison, int x, int y, double *slope, double *at_tie)
{
    const nd_formula *test = &f->all[comparison], *a = &f->all[test->in[0]], *b = &f->all[test->in[1]];
    double gap[ND_PROBES], along[ND_PROBES];
    for (int k = 0; k < ND_PROBES; k++) {
        gap[k] = f->all[x].probes[k] - f->all[y].probes[k];
        along[k] = a->probes[k] - b->probes[k];
    }
    *slope = (gap[1] - gap[0]) / (along[1] - along[0]);
    *at_tie = gap[0] - *slope * along[0];
    return fabs(gap[2] - *at_tie - *slope * along[2]) <= SAME_RATIO * (fabs(gap[0]) + fabs(gap[2]));
}

/* As in a clamp or a dead zone, one arm may meet one operand of the min or max in the other arm. They form a min or max
 * again if its second operand keeps out of the way. `side` is 1 if the comparison holds in the first arm, else -1. */
static int extend_kink(nd_formulas *f, int comparison, int arm, int kink, double side)
{
    nd_formula inner = f->all[kink];
    for (int k = 0; (inner.code == ND_MIN || inner.code == ND_MAX) && k < 2; k++) {
        double ratio = side * ratio_of_gaps(f, comparison, arm, inner.in[k]), slope, at_tie;
        if (ratio == 0 || !is_straight(f, comparison, inner.in[1 - k], arm, &slope, &at_tie))
            continue;
        int code = ratio > 0 ? ND_MIN : ND_MAX;
        if (ratio * at_tie >= 0 && ratio * side * (code == inner.code ? slope : -slope) <= 0)
            return apply(f, code, arm, kink);
    }
    return 0;
}

/* The same where the limits are parameters, as in a clamp to ±c, and so may be in either order. */
static int extend_kink_if_in_order(nd_formulas *f, int comparison, int arm, int kink, double side)
{
    nd_formula inner = f->all[kink];
    for (int k = 0; (inner.code == ND_MIN || inner.code == ND_MAX) && k < 2; k++) {
        double ratio = side * ratio_of_gaps(f, comparison, arm, inner.in[k]);
        if (ratio == 0)
            continue;
        int limit = inner.in[1 - k];
        int in_order = inner.code == ND_MAX ? apply(f, ND_LESS_EQUAL, limit, arm) : apply(f, ND_LESS_EQUAL, arm, limit);
        int otherwise = side > 0 ? where(f, comparison, arm, kink) : where(f, comparison, kink, arm);
        return where(f, in_order, apply(f, ratio > 0 ? ND_MIN : ND_MAX, arm, kink), otherwise);
    }
    return 0;
}

/* The factor by which a product multiplies u, if that is the same in every turn; otherwise 0. */
static int slope_in(const nd_formulas *f, int product, int u)
{
    if (product == f->zero)
        return f->zero;
    const nd_formula *p = &f->all[product];
    int factor = p->code != ND_MUL ? 0 : p->in[0] == u ? p->in[1] : p->in[1] == u ? p->in[0] : 0;
    return f->all[factor].leaf.source == ND_FROM_FIXED ? factor : 0;
}

/* Lines whose slopes are parameters: a u where u < 0, and otherwise b u, is a min(u, 0) + b max(u, 0). */
static int join_slopes(nd_formulas *f, int comparison, int x, int y)
{
    nd_formula product = f->all[x == f->zero ? y : x];
    for (int k = 0; product.code == ND_MUL && k < 2; k++) {
        int u = product.in[k], a = slope_in(f, x, u), b = slope_in(f, y, u);
        double ratio = a && b ? ratio_of_gaps(f, comparison, u, f->zero) : 0;
        if (ratio == 0)
            continue;
        int first = apply(f, ND_MUL, a, apply(f, ratio > 0 ? ND_MIN : ND_MAX, u, f->zero));
        int second = apply(f, ND_MUL, b, apply(f, ratio > 0 ? ND_MAX : ND_MIN, u, f->zero));
        return x == f->zero ? second : y == f->zero ? first : apply(f, ND_ADD, first, second);
    }
    return 0;
}

/* The only operand in which two like operations differ, or -1. */
static int sole_difference(const nd_formula *a, const nd_formula *b)
{
    int found = -1, count = 0;
    for (int k = 0; a->code == b->code && k < ND_OPERANDS; k++)
        if (a->in[k] != b->in[k]) {
            found = k;
            count++;
        }
    return count == 1 ? found : -1;
}

/* The operand that `sum` adds to `part`, or takes from it; or -1. */
static int extra_term(const nd_formula *sum, int part)
{
    if (sum->code == ND_ADD && sum->in[1] == part)
        return 0;
    return (sum->code == ND_ADD || sum->code == ND_SUB) && sum->in[0] == part ? 1 : -1;
}

static int with_operand(nd_formulas *f, nd_formula formula, int k, int operand)
{
    formula.in[k] = operand;
    return nd_formula_of(f, formula.code, formula.in);
}

int nd_choice(nd_formulas *f, int comparison, int x, int y)
{
    if (x == y || f->failed)
        return x;
    nd_formula a = f->all[x], b = f->all[y];
    int k = extra_term(&a, y);
    if (k >= 0 && y != f->zero)
        return with_operand(f, a, k, nd_choice(f, comparison, a.in[k], f->zero));
    k = extra_term(&b, x);
    if (k >= 0 && x != f->zero)
        return with_operand(f, b, k, nd_choice(f, comparison, f->zero, b.in[k]));
    k = sole_difference(&a, &b);
    double ratio = k >= 0 && (a.code == ND_ADD || a.code == ND_SUB) ? 0 : ratio_of_gaps(f, comparison, x, y);
    if (ratio != 0)
        return apply(f, ratio > 0 ? ND_MIN : ND_MAX, x, y);
    int kink = extend_kink(f, comparison, x, y, 1);
    kink = kink ? kink : extend_kink(f, comparison, y, x, -1);
    kink = kink ? kink : extend_kink_if_in_order(f, comparison, x, y, 1);
    kink = kink ? kink : extend_kink_if_in_order(f, comparison, y, x, -1);
    kink = kink ? kink : join_slopes(f, comparison, x, y);
    if (kink)
        return kink;
    if (a.code == ND_MUL && b.code == ND_MUL && a.in[0] == a.in[1] && b.in[0] == b.in[1]) {
        int root = nd_choice(f, comparison, a.in[0], b.in[0]);
        return apply(f, ND_MUL, root, root);
    }
    /* A power is far cheaper while its exponent is a number. */
    if (k == 0 || (k > 0 && a.code != ND_POW))
        return with_operand(f, a, k, nd_choice(f, comparison, a.in[k], b.in[k]));
    return where(f, comparison, x, y);
}
