#include "inner/memo.h"

#include <stdlib.h>

#include "linalg/vector.h"

/* It holds the result, and then the operands. */
bool nd_remembered(nd_memo *memo, const nd_call *call, bool (*evaluate)(const nd_call *call))
{
    size_t results = nd_view_size(&call->out), size = results;
    const nd_view *end = call->in + call->operation->operands;
    bool is_known = *memo;
    for (const nd_view *in = call->in; in < end; size += nd_view_size(in++))
        is_known = is_known && memcmp(*memo + size, in->values, nd_view_size(in) * sizeof(double)) == 0;
    if (is_known) {
        nd_copy(results, *memo, call->out.values);
        return true;
    }
    if (!evaluate(call) || (!*memo && !(*memo = malloc((size + 1) * sizeof(double)))))
        return false;
    nd_copy(results, call->out.values, *memo);
    size = results;
    for (const nd_view *in = call->in; in < end; size += nd_view_size(in++))
        nd_copy(nd_view_size(in), in->values, *memo + size);
    return true;
}
