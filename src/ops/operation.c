#include "ops/operation.h"

#include "linalg/dense.h"
#include "linalg/sparse.h"
#include "linalg/vector.h"

int nd_operand_count(int code)
{
    if (nd_is_elementwise(code))
        return nd_elementwise_table[code].operands;
    if (code == ND_PRODUCT || code == ND_CROSS_PRODUCT || code == ND_SOLVE || code == ND_PLACE)
        return 2;
    return code < ND_OPERATION_COUNT ? 1 : 0;
}

bool nd_reads_rows(int code, int k)
{
    return nd_works_by_rows(code) && code != ND_SPARSE_PRODUCT && code != ND_GATHER && !(code == ND_PRODUCT && k == 1);
}

static double *column_of(const nd_view *view, size_t j)
{
    return view->values + (view->columns == 1 ? 0 : j * view->stride);
}

static void map_columns(int code, const nd_view in[3], const nd_view *out)
{
    const nd_elementwise *row = &nd_elementwise_table[code];
    nd_map_kernel *kernel = nd_simd()->map[code];
    for (size_t j = 0; out->rows > 0 && j < out->columns; j++) {
        const double *columns[3];
        unsigned repeated = 0;
        for (int k = 0; k < 3; k++) {
            columns[k] = column_of(&in[k < row->operands ? k : 0], j);
            repeated |= (unsigned)(k >= row->operands || in[k].rows == 1) << k;
        }
        if (repeated == 7)
            nd_fill(out->rows, row->value(*columns[0], *columns[1], *columns[2]), column_of(out, j));
        else
            kernel(out->rows, column_of(out, j), columns, repeated);
    }
}

static void fold(int code, size_t n, const double *part, double *total)
{
    const double *const operands[3] = {total, part, part};
    if (n > 0)
        nd_simd()->map[code](n, total, operands, 4);
}

void nd_reduction_start(int code, size_t size, double *result)
{
    nd_fill(size, code == ND_MAX_DOWN ? -INFINITY : 0, result);
}

void nd_reduction_merge(int code, size_t size, const double *part, double *total)
{
    fold(code == ND_MAX_DOWN ? ND_MAX : ND_ADD, size, part, total);
}

static void reduce_across(int code, const nd_view *a, const nd_view *out)
{
    nd_fill(out->rows, code == ND_MAX ? -INFINITY : 0, out->values);
    for (size_t j = 0; j < a->columns; j++)
        fold(code, out->rows, column_of(a, j), out->values);
}

static double zero_safe_dot(size_t n, const double *a, size_t a_step, const double *b)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        if (a[i * a_step] != 0 && b[i] != 0)
            sum += a[i * a_step] * b[i];
    return sum;
}

/* Zero times infinity shows as NaN, so only those entries are done again with care. */
static void product(bool zero_safe, const nd_view *a, const nd_view *b, const nd_view *out)
{
    nd_multiply(*a, *b, *out);
    for (size_t j = 0; zero_safe && j < out->columns; j++) {
        double *result = column_of(out, j);
        if (nd_all_finite(out->rows, result))
            continue;
        for (size_t i = 0; i < out->rows; i++)
            if (isnan(result[i]))
                result[i] = zero_safe_dot(a->columns, a->values + i, a->stride, column_of(b, j));
    }
}

static bool is_finite(const nd_view *view)
{
    for (size_t j = 0; j < view->columns; j++)
        if (!nd_all_finite(view->rows, column_of(view, j)))
            return false;
    return true;
}

/* The sum so far must survive a block that needs care, so a small result is formed aside first. */
static void cross_product(bool zero_safe, const nd_view *a, const nd_view *b, const nd_view *out)
{
    enum { SMALL = 1024 };
    size_t size = out->rows * out->columns;
    if (zero_safe && size <= SMALL) {
        double part[SMALL];
        nd_fill(size, 0, part);
        nd_add_cross_product(*a, *b, nd_matrix(part, out->rows, out->columns));
        if (nd_all_finite(size, part)) {
            nd_step(size, out->values, 1, part, out->values);
            return;
        }
    } else if (!zero_safe || (is_finite(a) && is_finite(b))) {
        nd_add_cross_product(*a, *b, *out);
        return;
    }
    for (size_t j = 0; j < out->columns; j++)
        for (size_t i = 0; i < out->rows; i++)
            column_of(out, j)[i] += zero_safe_dot(a->rows, column_of(a, i), 1, column_of(b, j));
}

/* The operations that treat each column alone. */
static void operate_on_column(const nd_operation *operation, size_t first_row, size_t rows, const double *from,
                              size_t out_rows, double *to)
{
    const int32_t *index = operation->table ? (const int32_t *)operation->table->data + first_row : NULL;
    if (operation->code == ND_SUM_DOWN) {
        *to += nd_simd()->sum(rows, from);
    } else if (operation->code == ND_MAX_DOWN) {
        for (size_t i = 0; i < rows; i++)
            *to = from[i] > *to || isnan(from[i]) ? from[i] : *to;
    } else if (operation->code == ND_RUNNING_SUM) {
        double sum = 0;
        for (size_t k = 0; k < rows; k++) {
            size_t i = operation->offset ? rows - 1 - k : k;
            to[i] = sum += from[i];
        }
    } else if (index && operation->code == ND_GATHER) {
        for (size_t i = 0; i < out_rows; i++)
            to[i] = from[index[i]];
    } else if (index) {
        for (size_t i = 0; i < rows; i++)
            to[index[i]] += from[i];
    }
}

static void transpose(const nd_view *a, const nd_view *out)
{
    for (size_t i = 0; i < a->rows; i++)
        for (size_t j = 0; j < a->columns; j++)
            out->values[j + i * out->stride] = a->values[i + j * a->stride];
}

static void place(size_t offset, const nd_view *base, const nd_view *piece, const nd_view *out)
{
    if (base->rows != out->rows || base->columns != out->columns)
        nd_fill(out->rows * out->columns, *base->values, out->values);
    else if (base->values != out->values)
        nd_copy(out->rows * out->columns, base->values, out->values);
    fold(ND_ADD, piece->rows * piece->columns, piece->values, out->values + offset);
}

void nd_operate(const nd_operation *operation, size_t first_row, const nd_view in[3], const nd_view *out)
{
    if (nd_is_elementwise(operation->code)) {
        map_columns(operation->code, in, out);
        return;
    }
    size_t size = out->rows * out->columns;
    switch (operation->code) {
    case ND_SUM_ACROSS: reduce_across(ND_ADD, in, out); break;
    case ND_MAX_ACROSS: reduce_across(ND_MAX, in, out); break;
    case ND_PRODUCT: product(operation->zero_safe, &in[0], &in[1], out); break;
    case ND_CROSS_PRODUCT: cross_product(operation->zero_safe, &in[0], &in[1], out); break;
    case ND_SPARSE_PRODUCT: nd_sparse_multiply(operation->table->data, first_row, in[0], *out); break;
    case ND_SPARSE_CROSS_PRODUCT: nd_sparse_add_cross_product(operation->table->data, first_row, in[0], *out); break;
    case ND_TRANSPOSE: transpose(in, out); break;
    case ND_LOG_DETERMINANT:
        *out->values = (operation->offset ? nd_log_abs_determinant : nd_log_determinant)(in->rows, in->values);
        break;
    case ND_SLICE: nd_copy(size, in->values + operation->offset, out->values); break;
    case ND_PLACE: place((size_t)operation->offset, &in[0], &in[1], out); break;
    case ND_SOLVE:
        nd_copy(size, in[1].values, out->values);
        if (!nd_linear_solve(out->rows, in[0].values, out->columns, out->values))
            nd_fill(size, NAN, out->values);
        break;
    default:
        for (size_t j = 0; j < out->columns; j++)
            operate_on_column(operation, first_row, in->rows, column_of(in, j), out->rows, column_of(out, j));
    }
}
