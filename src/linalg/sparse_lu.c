#include "linalg/sparse_lu.h"

#include <float.h>
#include <lapacke.h>
#include <suitesparse/umfpack.h>

#include "base/scratch.h"
#include "linalg/vector.h"

struct nd_sparse_lu {
    size_t n;
    int *first, *row; /* by columns, with repeats added up */
    double *values;
    void *numeric; /* NULL where there is no solution */
    double size;
    nd_scratch scratch;
};

static void finish(void *data)
{
    nd_sparse_lu *lu = data;
    umfpack_di_free_numeric(&lu->numeric);
    nd_scratch_free(&lu->scratch);
}

static bool store_by_columns(nd_sparse_lu *lu, const nd_sparse *a, nd_scratch *work)
{
    size_t entries = a->first[a->rows];
    int *rows = nd_scratch_take(work, entries + 1, sizeof *rows), n = (int)lu->n;
    lu->first = nd_scratch_take(&lu->scratch, lu->n + 1, sizeof *lu->first);
    lu->row = nd_scratch_take(&lu->scratch, entries + 1, sizeof *lu->row);
    lu->values = nd_scratch_doubles(&lu->scratch, entries + 1);
    if (!rows || lu->scratch.failed)
        return false;
    for (size_t i = 0; i < a->rows; i++)
        for (size_t k = a->first[i]; k < a->first[i + 1]; k++)
            rows[k] = (int)i;
    return umfpack_di_triplet_to_col(n, n, (int)entries, rows, a->column, a->values, lu->first, lu->row, lu->values,
                                     NULL) == UMFPACK_OK;
}

static bool factorise(nd_sparse_lu *lu)
{
    void *symbolic = NULL;
    double info[UMFPACK_INFO] = {0};
    int status = umfpack_di_symbolic((int)lu->n, (int)lu->n, lu->first, lu->row, lu->values, &symbolic, NULL, NULL);
    if (status == UMFPACK_OK)
        status = umfpack_di_numeric(lu->first, lu->row, lu->values, symbolic, &lu->numeric, NULL, info);
    umfpack_di_free_symbolic(&symbolic);
    if (status != UMFPACK_OK)
        umfpack_di_free_numeric(&lu->numeric);
    lu->size = info[UMFPACK_LNZ] + info[UMFPACK_UNZ];
    return status >= UMFPACK_OK;
}

/* Sets the greatest entry of each row, and then of each column of the scaled rows. Gives the 1-norm of what is left. */
static double equilibrate(const nd_sparse_lu *lu, double *of_row, double *of_column)
{
    double norm = 0;
    for (int k = 0; k < lu->first[lu->n]; k++)
        of_row[lu->row[k]] = nd_max(of_row[lu->row[k]], fabs(lu->values[k]));
    for (size_t j = 0; j < lu->n; j++) {
        double sum = 0;
        for (int k = lu->first[j]; k < lu->first[j + 1]; k++) {
            double size = fabs(lu->values[k]) / of_row[lu->row[k]];
            of_column[j] = nd_max(of_column[j], size);
            sum += size;
        }
        norm = nd_max(norm, sum / of_column[j]);
    }
    return norm;
}

/* The pivots alone do not show it, so LAPACK estimates the condition number, as it does for a dense matrix. */
static bool drop_if_singular(nd_sparse_lu *lu, nd_scratch *work)
{
    size_t n = lu->n;
    double *room = nd_scratch_doubles(work, 5 * n), inverse_norm = 0;
    lapack_int *signs = nd_scratch_take(work, n, sizeof *signs), wanted = 0, state[3] = {0};
    if (!room || !signs)
        return false;
    double *scales[] = {room, room + n}, *x = room + 2 * n, *b = room + 3 * n;
    double norm = equilibrate(lu, scales[0], scales[1]);
    for (;;) {
        LAPACKE_dlacn2_work((lapack_int)n, room + 4 * n, x, signs, &inverse_norm, &wanted, state);
        if (wanted == 0)
            break;
        bool transposed = wanted == 2;
        for (size_t i = 0; i < n; i++)
            b[i] = x[i] * scales[transposed][i];
        if (!nd_sparse_lu_solve(lu, transposed, b, x))
            return false;
        for (size_t i = 0; i < n; i++)
            x[i] *= scales[!transposed][i];
    }
    if (!(norm * inverse_norm * DBL_EPSILON < 1))
        umfpack_di_free_numeric(&lu->numeric);
    return true;
}

nd_buffer *nd_sparse_lu_new(const nd_sparse *matrix)
{
    nd_buffer *buffer = nd_buffer_new(sizeof(nd_sparse_lu));
    if (!buffer)
        return NULL;
    nd_sparse_lu *lu = buffer->data;
    nd_scratch work = {0};
    *lu = (nd_sparse_lu){.n = matrix->rows};
    buffer->finish = finish;
    bool is_usable = lu->n > 0 && nd_all_finite(matrix->first[matrix->rows], matrix->values);
    bool done = !is_usable ||
                (store_by_columns(lu, matrix, &work) && factorise(lu) && (!lu->numeric || drop_if_singular(lu, &work)));
    nd_scratch_free(&work);
    if (done)
        return buffer;
    nd_buffer_release(buffer);
    return NULL;
}

bool nd_sparse_lu_solve(const nd_sparse_lu *lu, bool transposed, const double *b, double *x)
{
    nd_fill(lu->n, NAN, x);
    return !lu->numeric || umfpack_di_solve(transposed ? UMFPACK_At : UMFPACK_A, lu->first, lu->row, lu->values, x, b,
                                            lu->numeric, NULL, NULL) >= UMFPACK_OK;
}

double nd_sparse_lu_size(const nd_sparse_lu *lu)
{
    return lu->size;
}
