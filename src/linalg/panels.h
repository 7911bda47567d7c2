/* panels.h: work on a matrix, shared among threads by runs of columns. Those depend on its size alone. */
#ifndef ND_PANELS_H
#define ND_PANELS_H

#include "base/threads.h"

typedef void nd_panel_task(const void *context, size_t first, size_t count);

typedef struct {
    nd_panel_task *task;
    const void *context;
    size_t columns, count;
} nd_panels;

/* BLAS packs its other operand anew for each panel, which costs a tenth of the arithmetic at this width. Less work
 * than these multiplications is not worth waking a thread for. */
enum { ND_PANEL_WIDTH = 112, ND_PANEL_WORK = 1 << 19, ND_MOST_PANELS = 16 };

static inline void nd_run_panel(void *panels, size_t k, int thread)
{
    (void)thread;
    const nd_panels *p = panels;
    size_t first = k * p->columns / p->count;
    p->task(p->context, first, (k + 1) * p->columns / p->count - first);
}

/* Panels begin in order, so put the dearest columns first. */
static inline void nd_for_panels(size_t columns, size_t work_per_column, nd_panel_task *task, const void *context)
{
    nd_panels panels = {task, context, columns, 1};
    for (size_t width = columns / 2; panels.count < ND_MOST_PANELS; width /= 2, panels.count *= 2)
        if (width * work_per_column < ND_PANEL_WORK || width < (panels.count > 1 ? ND_PANEL_WIDTH : ND_PANEL_WIDTH / 4))
            break;
    nd_parallel_for(panels.count, nd_run_panel, &panels);
}

#endif
