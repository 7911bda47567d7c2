/* recording.h: one run of a function, as a graph. Whoever runs the function writes to its graph and its tape. */
#ifndef ND_RECORDING_H
#define ND_RECORDING_H

#include "model/data.h"
#include "trace/tape.h"

enum { ND_REASON_SIZE = 320, ND_PLACE_SIZE = 80, ND_MOST_PLACES = 8 };

/* A line of the user's code that compares recorded numbers. */
typedef struct {
    uint32_t site; /* as its guards have it */
    char text[ND_PLACE_SIZE];
} nd_branch_place;

typedef struct nd_recording nd_recording;
struct nd_recording {
    nd_replay replay;
    double *at;                                 /* the point where it was made */
    double *served_at;                          /* and where it last answered */
    size_t tape_length, regrouped, guard_count; /* as the tape had them at its end */
    bool merged, lost_arm;                      /* likewise */
    nd_branch_place places[ND_MOST_PLACES];     /* the first few; at the end, the one with the most guards leads */
    size_t place_count;

    /* For a store. */
    nd_inputs inputs;
    char *signature; /* of its data */
    size_t signature_size, bytes;
    bool is_reused, is_checked;
    bool is_checked_far_off; /* in this solve */

    /* While it is being made. */
    nd_tape tape;
    uint32_t serial;
    nd_recording *outer;
    nd_ref broken_numbers; /* the count of premises on single numbers that fail */
    bool *varies;          /* by entry of the tape, up to `varies_known` */
    size_t varies_known, varies_capacity;
    double seconds;                 /* after which a function with inputs of data counts as endless */
    size_t reassemblies;            /* of nodes from small arrays that were kept entry by entry */
    size_t operations_left;         /* on single numbers, before the function counts as endless */
    bool blaming, blamed;           /* to be abandoned at the first value that is not finite; and so it was */
    bool is_aside, was_touched;     /* an inner solve is running on plain values; and it has read one of these */
    bool has_plain_floors;          /* a rounded number is a plain one, which == can read, and guards hold it */
    char abandoned[ND_REASON_SIZE]; /* why the recording cannot be used; empty while it can */
};

/* An empty recording, at this point. NULL when memory runs out. */
nd_recording *nd_recording_new(size_t parameters, const double *at);
/* Room for the text of the latest guard's place; NULL where that is known already, or there is no room. */
char *nd_recording_new_place(nd_recording *recording);
/* Gives it the function's result, and its guards. */
void nd_recording_finish(nd_recording *recording, nd_id output, nd_output_kind kind);
void nd_recording_free(nd_recording *recording);

#endif
