/* restriction.h: the constraints of a session. They have a session of their own, its guest, whose residuals they are.
 * The session's problem and point are either the whole ones or those of a chart; this holds the other pair. */
#ifndef ND_RESTRICTION_H
#define ND_RESTRICTION_H

#include "bind/session.h"
#include "constraints/chart.h"

struct nd_restriction {
    nd_constraints constraints;
    nd_chart chart;
    bool has_chart, is_on_chart;
    nd_problem whole;
    nd_step_memory whole_steps;
    nd_point other;
    double *gradient; /* room */
};

/* NULL unless the session is on a chart. */
static inline nd_chart *nd_chart_of(const nd_session *s)
{
    return s->restriction && s->restriction->is_on_chart ? &s->restriction->chart : NULL;
}

/* For a point on the chart, until its next call. The gradient is 0 for the basic variables. */
nd_point nd_whole_point(nd_restriction *r, const nd_point *point);
void nd_close_restriction(nd_restriction *r);

#endif
