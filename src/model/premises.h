/* premises.h: what a recording in the making assumes of its data. A value that is put to a use which cannot be
 * recorded, as an index is, becomes a constant, and the recording then serves only data that give it again. */
#ifndef ND_PREMISES_H
#define ND_PREMISES_H

#include "model/recording.h"

/* Whether an entry of the tape depends on the point, and not on data alone. */
bool nd_ref_varies(nd_recording *recording, nd_ref ref);

/* For values that depend on data alone. */
void nd_assume_number(nd_recording *recording, nd_ref ref, double value);
void nd_assume_array(nd_recording *recording, nd_id node, nd_buffer *values);

#endif
