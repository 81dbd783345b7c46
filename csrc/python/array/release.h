/* Giving GPU memory back, to our pool or to the library that lent it. All of it needs the GIL. */
#ifndef GR_PYTHON_RELEASE_H
#define GR_PYTHON_RELEASE_H

#include "python/array.h"

/* Takes over the memory's buffer, owner and stream owner. It never waits or raises. */
void gr_release_on_gpu(gr_memory *memory);

/* Gives back what has become free. A background thread does so too, every few milliseconds. */
void gr_release_finished(void);

/* Roughly how much shared memory is held until the next gr_synchronize of that GPU. */
int64_t gr_shared_bytes_held(int device);

/* Waits for the whole GPU, and gives back all that was held for it. Returns -1 if it raised. */
int gr_synchronize(int device);

#endif
