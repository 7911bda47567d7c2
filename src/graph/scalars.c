#include "graph/scalars.h"

#include "linalg/elementwise.h"

/* An instruction of arithmetic is outer(inner(a, b), c). FROM and UNDER are SUB and DIV with their operands swapped. */
#define EACH_INNER(X) X(ADD) X(SUB) X(MUL) X(TIMES) X(DIV) X(FROM) X(UNDER)
#define EACH_OUTER(X, I) X(I, ALONE) X(I, ADD) X(I, SUB) X(I, MUL) X(I, TIMES) X(I, DIV) X(I, FROM) X(I, UNDER)
enum { ALONE, ADD, SUB, MUL, TIMES, DIV, FROM, UNDER, OUTERS };

/* Its form is inner × OUTERS + outer, plus one of these where an operand is the last result. */
enum { A_IS_LAST = OUTERS * OUTERS, C_IS_LAST = 2 * A_IS_LAST };
/* The other forms take the places of an inner operation of ALONE. */
enum { BY_TABLE, NEG, SQRT, ABS };

#define DO_ALONE(a, b) (a)
#define DO_ADD(a, b) ((a) + (b))
#define DO_SUB(a, b) ((a) - (b))
#define DO_MUL(a, b) ((a) * (b))
#define DO_TIMES(a, b) times(a, b)
#define DO_DIV(a, b) ((a) / (b))
#define DO_FROM(a, b) ((b) - (a))
#define DO_UNDER(a, b) ((b) / (a))

static inline double times(double a, double b)
{
    double product = a * b;
    return __builtin_expect(isnan(product), false) && (a == 0 || b == 0) ? 0 : product;
}

static uint16_t form_of(int code)
{
    switch (code) {
    case ND_ADD: return ADD * OUTERS;
    case ND_SUB: return SUB * OUTERS;
    case ND_MUL:
    case ND_SQUARE: return MUL * OUTERS;
    case ND_TIMES: return TIMES * OUTERS;
    case ND_DIV: return DIV * OUTERS;
    case ND_NEG: return NEG;
    case ND_SQRT: return SQRT;
    case ND_ABS: return ABS;
    default: return BY_TABLE;
    }
}

nd_scalar_instruction nd_scalar_instruction_of(int code, int32_t out, const int32_t in[3])
{
    return (nd_scalar_instruction){form_of(code), (uint16_t)code, out, {in[0], in[code != ND_SQUARE], in[2]}};
}

static bool is_one_operation(const nd_scalar_instruction *step)
{
    return step->form >= OUTERS && step->form % OUTERS == ALONE;
}

static int swapped(int operation)
{
    return operation == SUB ? FROM : operation == DIV ? UNDER : operation;
}

bool nd_absorb_scalar(nd_scalar_instruction *outer, int k, const nd_scalar_instruction *inner)
{
    if (!is_one_operation(outer) || !is_one_operation(inner) || outer->in[0] == outer->in[1])
        return false;
    int operation = outer->form / OUTERS;
    outer->form = (uint16_t)(inner->form + (k == 1 ? swapped(operation) : operation));
    outer->in[2] = outer->in[1 - k];
    outer->in[0] = inner->in[0];
    outer->in[1] = inner->in[1];
    return true;
}

static void take_from_register(nd_scalar_instruction *step, int32_t last)
{
    int inner = step->form / OUTERS, outer = step->form % OUTERS;
    if (step->in[0] != last && step->in[1] == last) {
        step->in[1] = step->in[0];
        step->in[0] = last;
        inner = swapped(inner);
    }
    int source = step->in[0] == last ? A_IS_LAST : step->in[2] == last ? C_IS_LAST : 0;
    step->form = (uint16_t)(source + inner * OUTERS + outer);
}

void nd_chain_scalars(nd_scalar_instruction *steps, size_t count)
{
    for (size_t k = 1; k < count; k++)
        if (steps[k].form >= OUTERS)
            take_from_register(&steps[k], steps[k - 1].out);
}

#define A memory[step->in[0]]
#define B memory[step->in[1]]
#define C memory[step->in[2]]

/* Each form has a jump of its own to the next, which the processor predicts far better than one that all share. */
#define FORM(name, value)             \
    name:                             \
    memory[step->out] = last = value; \
    if (++step == end)                \
        return;                       \
    goto *forms[step->form];

#define ARITHMETIC(I, O)                          \
    FORM(I##_##O, DO_##O(DO_##I(A, B), C))        \
    FORM(I##_##O##_A, DO_##O(DO_##I(last, B), C)) \
    FORM(I##_##O##_C, DO_##O(DO_##I(A, B), last))
#define ALL_ARITHMETIC(I) EACH_OUTER(ARITHMETIC, I)
#define AT(source, I, O) [(source) + (I)*OUTERS + (O)]
#define LABEL(I, O) AT(0, I, O) = &&I##_##O, AT(A_IS_LAST, I, O) = &&I##_##O##_A, AT(C_IS_LAST, I, O) = &&I##_##O##_C,
#define ALL_LABELS(I) EACH_OUTER(LABEL, I)

void nd_run_scalars(const nd_scalar_instruction *step, size_t count, double *memory)
{
    static const void *const forms[] = {
        [BY_TABLE] = &&by_table, [NEG] = &&negative, [SQRT] = &&root, [ABS] = &&absolute, EACH_INNER(ALL_LABELS)};
    const nd_scalar_instruction *end = step + count;
    double last = 0;
    if (count == 0)
        return;
    goto *forms[step->form];
    FORM(by_table, nd_elementwise_table[step->code].value(A, B, C))
    FORM(negative, -A)
    FORM(root, sqrt(A))
    FORM(absolute, fabs(A))
    EACH_INNER(ALL_ARITHMETIC)
}
