/* store.h: recordings that are kept between solves. It holds the latest, up to a limit in number and in size.
 * A solve takes one out while it uses it. */
#ifndef ND_STORE_H
#define ND_STORE_H

#include "model/recording.h"

enum { ND_MOST_KEPT = 32 };

/* How a choice of inputs has fared. A function that keeps failing with it is let off for ever more solves. */
typedef struct {
    size_t failures; /* in a row */
    size_t skips;    /* that are left */
    nd_inputs next;  /* what was tried instead */
} nd_setbacks;

typedef enum {
    ND_OF_FUNCTION,
    ND_OF_OWN_DATA, /* it serves one run of solves, whose function is fixed and whose inputs are nadir's own */
    ND_OF_TWINS     /* of any functions, which are recorded each time; see twins.h */
} nd_store_kind;

/* Starts zeroed but for its kind. */
typedef struct {
    nd_store_kind kind;
    nd_recording *kept[ND_MOST_KEPT]; /* oldest first */
    size_t count, bytes;
    nd_setbacks setbacks[ND_NO_NUMBERS];
    bool closed;
} nd_store;

bool nd_store_has(const nd_store *store, nd_inputs inputs);
/* Notes that a choice of inputs has failed, and which comes next. */
void nd_store_note_failure(nd_store *store, nd_inputs failed, nd_inputs next);
/* The first choice, from `inputs` on, that is worth a new recording. */
nd_inputs nd_store_choose(nd_store *store, nd_inputs inputs);
/* A recording that serves these data at this point, already fed with them; or NULL. */
nd_recording *nd_store_take(nd_store *store, nd_inputs inputs, const nd_data *data, const double *theta);
/* Takes over the recording. */
void nd_store_keep(nd_store *store, nd_recording *recording);
/* Frees what it holds, and whatever it is given later. */
void nd_store_close(nd_store *store);

#endif
