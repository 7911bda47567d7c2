/* twins.h: small fits of one model to other data give graphs that differ only in their constant arrays. Deriving and
 * compiling such a graph costs more than its search, so a recording takes over the programs of a twin in a store.
 * The function has still been recorded afresh, so nothing is assumed of it. */
#ifndef ND_TWINS_H
#define ND_TWINS_H

#include "model/store.h"

/* Turns the constant arrays of a small, finished recording into inputs, and describes it as `data`, whose signature
 * is then the whole graph. False for any other recording, which is left alone. */
bool nd_describe_graph(nd_recording *recording, nd_data *data);

/* Exchanges its replay for that of a twin, if the store has one. No answer changes by a bit. */
void nd_adopt_twin(nd_recording *recording, nd_store *store, const nd_data *data);

#endif
