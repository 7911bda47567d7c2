/* data.h: a function's arguments other than the point, split into the inputs of a recording and all that is not. */
#ifndef ND_DATA_H
#define ND_DATA_H

#include "model/replay.h"

/* Which data are inputs. Lua cannot pass a recorded number to ==, a table key or the limit of a loop, so each choice
 * is tried where the one before it fails. */
typedef enum {
    ND_NUMBERS_WITHOUT_TEXT, /* text is withheld, so that names which the function never reads may change */
    ND_ALL_NUMBERS,
    ND_FRACTIONAL_NUMBERS, /* whole numbers, and lists and arrays of them, are constants */
    ND_NO_NUMBERS
} nd_inputs;

/* Starts zeroed. In a graph, the single numbers are the input ND_DATA_INPUT, and each array is one after it. */
typedef struct {
    char *signature; /* sizes, keys and constants: a recording serves only data with the same */
    size_t signature_size, signature_capacity;
    double *numbers;
    size_t number_count, number_capacity;
    nd_buffer **arrays;
    size_t array_count, array_capacity;
    bool withholds_text, has_whole_inputs, is_altered; /* the last: the function gets anything but the original */
    bool failed;                                       /* out of memory */
} nd_data;

void nd_data_sign(nd_data *data, const void *bytes, size_t size);
void nd_data_add_number(nd_data *data, double number);
/* Shares `values`. */
void nd_data_add_array(nd_data *data, nd_buffer *values);
/* Empties it, for another use. */
void nd_data_clear(nd_data *data);
void nd_data_free(nd_data *data);

/* Gives a replay its inputs, which last until the data are cleared. False when memory runs out. */
bool nd_data_feed(const nd_data *data, nd_replay *replay);

#endif
