#include "marginal/coloured.h"

#include "base/halt.h"
#include "linalg/vector.h"

bool nd_read_coloured(nd_joint *joint, nd_coloured *m, nd_pair at, double *entries)
{
    if (!m->forward) {
        m->vector = nd_scratch_doubles(&joint->scratch, m->pattern->rows + m->pattern->columns);
        m->forward = nd_compile_joint(joint, &m->product, 1);
    }
    bool done = nd_run_at(joint, m->forward, at);
    for (size_t colour = 0; done && colour < m->colouring.colours; colour++) {
        nd_colour_direction(&m->colouring, colour, m->vector);
        done = !nd_must_halt() && nd_run_with(joint, m->forward, m->direction, m->vector);
        if (done)
            nd_read_product(&m->colouring, colour, m->forward->output[0], entries);
    }
    return done;
}

/* Each entry is a row of one product, so its weight goes on that row. */
void nd_pull_back_coloured(nd_joint *joint, nd_coloured *m, nd_pair at, const double *weights, nd_pair slopes)
{
    const nd_colouring *c = &m->colouring;
    if (!m->backward) {
        m->weights = nd_input(&joint->graph, ND_WITH_DIRECTION, m->pattern->rows, 1);
        m->backward = nd_compile_slopes(joint, (nd_seed){m->product, m->weights});
    }
    for (size_t colour = 0; m->backward && colour < c->colours; colour++) {
        nd_colour_direction(c, colour, m->vector);
        nd_set_input(joint, m->backward, m->direction, m->vector);
        nd_fill(m->pattern->rows, 0, m->vector);
        for (const nd_reading *r = c->readings + c->first[colour]; r < c->readings + c->first[colour + 1]; r++)
            m->vector[r->row] += weights[r->entry];
        if (!nd_add_slopes(joint, m->backward, at, m->weights, m->vector, slopes))
            return;
    }
}
