#include "trace/entries.h"

#include <string.h>

#include "linalg/factor.h"
#include "ops/matrices.h"

static nd_ref apply(nd_tape *tape, int code, const nd_ref in[3])
{
    double values[3] = {0};
    for (int k = 0; k < 3; k++) {
        if (in[k] > 0)
            return nd_tape_map(tape, code, in);
        values[k] = in[k] < 0 ? tape->constants[-in[k]] : 0;
    }
    return nd_tape_constant(tape, nd_elementwise_table[code].value(values[0], values[1], values[2]));
}

static nd_ref combine(nd_tape *tape, int code, nd_ref a, nd_ref b)
{
    return apply(tape, code, (nd_ref[3]){a, b});
}

/* `total` is 0 before the first term. */
static nd_ref fold(nd_tape *tape, int code, nd_ref total, nd_ref term)
{
    return total ? combine(tape, code, total, term) : term;
}

static void trace_map(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    for (size_t j = 0; j < call->out.columns; j++)
        for (size_t i = 0; i < call->out.rows; i++) {
            nd_ref operands[3] = {0};
            for (int k = 0; k < call->operation->operands; k++) {
                const nd_view *view = &call->in[k];
                operands[k] = in[k][(view->rows == 1 ? 0 : i) + (view->columns == 1 ? 0 : j) * view->rows];
            }
            *out++ = apply(tape, call->operation->code, operands);
        }
}

static void trace_product(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    bool is_crossed = call->operation->op == &nd_cross_product_op;
    size_t rows = call->out.rows, terms = call->in[1].rows;
    for (size_t j = 0; j < call->out.columns; j++)
        for (size_t i = 0; i < rows; i++, out++)
            for (size_t k = 0; k < terms; k++) {
                nd_ref left = in[0][is_crossed ? k + i * terms : i + k * rows];
                *out = fold(tape, ND_ADD, *out, combine(tape, ND_MUL, left, in[1][k + j * terms]));
            }
}

static void trace_reduction(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    size_t rows = call->in->rows;
    for (size_t k = 0; k < nd_view_size(call->in); k++) {
        nd_ref *total = &out[nd_folds_rows(call->operation) ? k / rows : k % rows];
        *total = fold(tape, call->operation->op->fold, *total, in[0][k]);
    }
}

/* An operation that only moves entries moves their refs just as well. */
static void trace_move(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    (void)tape;
    double from[ND_FEW_ENTRIES], to[ND_FEW_ENTRIES];
    nd_call moved = {call->operation, &(nd_view){from, call->in->rows, call->in->columns, call->in->rows}, call->out,
                     0};
    moved.out.values = to;
    for (size_t k = 0; k < nd_view_size(call->in); k++)
        from[k] = in[0][k];
    nd_operate(&moved);
    for (size_t k = 0; k < nd_view_size(&call->out); k++)
        out[k] = (nd_ref)to[k];
}

/* Gauss's elimination, which a positive definite matrix needs no pivoting for. Makes `a` upper triangular, and does
 * the same to the `count` columns of b. */
static void eliminate(nd_tape *tape, size_t n, nd_ref *a, size_t count, nd_ref *b)
{
    for (size_t k = 0; k < n; k++)
        for (size_t i = k + 1; i < n; i++) {
            nd_ref share = combine(tape, ND_DIV, a[i + k * n], a[k + k * n]);
            for (size_t j = k + 1; j < n + count; j++) {
                nd_ref *column = j < n ? a + j * n : b + (j - n) * n;
                column[i] = combine(tape, ND_SUB, column[i], combine(tape, ND_MUL, share, column[k]));
            }
        }
}

static void solve(nd_tape *tape, size_t n, nd_ref *a, size_t count, nd_ref *b)
{
    eliminate(tape, n, a, count, b);
    for (nd_ref *x = b; x < b + count * n; x += n)
        for (size_t i = n; i-- > 0;) {
            for (size_t k = i + 1; k < n; k++)
                x[i] = combine(tape, ND_SUB, x[i], combine(tape, ND_MUL, a[i + k * n], x[k]));
            x[i] = combine(tape, ND_DIV, x[i], a[i + i * n]);
        }
}

static void trace_solve(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    memcpy(out, in[2], nd_view_size(&call->out) * sizeof *out);
    solve(tape, call->out.rows, in[0], call->out.columns, out);
}

/* A'⁻¹ */
static void trace_inverse(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    size_t n = call->out.rows;
    nd_ref turned[ND_FEW_ENTRIES] = {0};
    for (size_t k = 0; k < n * n; k++) {
        turned[k] = in[0][k / n + k % n * n];
        out[k] = nd_tape_constant(tape, k / n == k % n);
    }
    solve(tape, n, turned, n, out);
}

static void trace_log_determinant(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    size_t n = call->in->rows;
    eliminate(tape, n, in[0], 0, NULL);
    for (size_t k = 0; k < n; k++) {
        nd_ref pivot = in[0][k + k * n];
        pivot = call->operation->offset == ND_LOG_ABS_DET ? combine(tape, ND_ABS, pivot, 0) : pivot;
        *out = fold(tape, ND_ADD, *out, combine(tape, ND_LOG, pivot, 0));
    }
}

typedef void tracer(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out);

static tracer *tracer_of_factored(const nd_op *op)
{
    return op == &nd_solve_op             ? trace_solve
           : op == &nd_inverse_op         ? trace_inverse
           : op == &nd_log_determinant_op ? trace_log_determinant
                                          : NULL;
}

static tracer *tracer_of(const nd_call *call)
{
    const nd_op *op = call->operation->op;
    if (op == &nd_map_op)
        return trace_map;
    if (op == &nd_product_op || op == &nd_cross_product_op)
        return trace_product;
    if (op == &nd_sum_down_op || op == &nd_sum_across_op || op->fold == ND_MAX)
        return trace_reduction;
    if (op == &nd_gather_op || op == &nd_slice_op || op == &nd_transpose_op)
        return trace_move;
    return tracer_of_factored(op) && isfinite(call->in[1].values[ND_LOG_DEFINITE]) ? tracer_of_factored(op) : NULL;
}

bool nd_reads_entries(const nd_call *call, int k)
{
    return k < nd_operands_in(call->operation) && !(k == 1 && tracer_of_factored(call->operation->op));
}

static bool has_few_entries(const nd_view *view)
{
    return nd_view_size(view) > 0 && nd_view_size(view) <= ND_FEW_ENTRIES;
}

bool nd_has_entries_form(const nd_call *call)
{
    for (int k = 0; k < 3; k++)
        if (nd_reads_entries(call, k) && !has_few_entries(&call->in[k]))
            return false;
    return has_few_entries(&call->out) && tracer_of(call);
}

void nd_trace_entries(nd_tape *tape, const nd_call *call, nd_ref in[][ND_FEW_ENTRIES], nd_ref *out)
{
    memset(out, 0, nd_view_size(&call->out) * sizeof *out);
    tracer_of(call)(tape, call, in, out);
}
