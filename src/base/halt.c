#include "base/halt.h"

#include <math.h>

#include "base/threads.h"

static _Thread_local nd_halt *innermost;

void nd_begin_halt(nd_halt *halt)
{
    halt->outer = innermost;
    innermost = halt;
}

void nd_end_halt(const nd_halt *halt)
{
    innermost = halt->outer;
}

static bool strikes(nd_halt *halt)
{
    if (!halt)
        return false;
    halt->has_struck |= (halt->interrupted && *halt->interrupted) ||
                        (isfinite(halt->deadline) && nd_clock() > halt->deadline) || strikes(halt->outer);
    return halt->has_struck;
}

bool nd_must_halt(void)
{
    return strikes(innermost);
}
