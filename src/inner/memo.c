#include "inner/memo.h"

#include <stdlib.h>

#include "linalg/vector.h"

/* A node with more entries than this, in its result and operands, keeps one answer. */
enum { LARGE = 1 << 20 };

static bool matches(const double *entry, const nd_call *call)
{
    entry += nd_view_size(&call->out);
    for (const nd_view *in = call->in; in < call->in + call->operation->operands; entry += nd_view_size(in++))
        if (memcmp(entry, in->values, nd_view_size(in) * sizeof *entry) != 0)
            return false;
    return true;
}

static void keep(double *entry, const nd_call *call)
{
    nd_copy(nd_view_size(&call->out), call->out.values, entry);
    entry += nd_view_size(&call->out);
    for (const nd_view *in = call->in; in < call->in + call->operation->operands; entry += nd_view_size(in++))
        nd_copy(nd_view_size(in), in->values, entry);
}

bool nd_remembered(nd_memo *memo, const nd_call *call, bool (*evaluate)(const nd_call *call))
{
    size_t size = nd_view_size(&call->out), k = 0;
    for (int i = 0; i < call->operation->operands; i++)
        size += nd_view_size(&call->in[i]);
    double **entries = memo->entries;
    while (k + 1 < ND_MEMO_ENTRIES && size <= LARGE && entries[k] && !matches(entries[k], call))
        k++;
    double *entry = entries[k];
    if (entry && matches(entry, call))
        nd_copy(nd_view_size(&call->out), entry, call->out.values);
    else if (evaluate(call) && (entry || (entry = malloc((size + 1) * sizeof *entry))))
        keep(entry, call);
    else
        return false;
    memmove(entries + 1, entries, k * sizeof *entries);
    entries[0] = entry;
    return true;
}

void nd_memo_free(nd_memo *memo)
{
    for (size_t k = 0; k < ND_MEMO_ENTRIES; k++)
        free(memo->entries[k]);
}
