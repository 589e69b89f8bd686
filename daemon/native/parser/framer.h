/* Cuts one connection's bytes into frames. Small frames are read into memory that all connections
 * of a worker share, and only an unfinished one is kept. A large frame is read straight into a
 * buffer of its own, which starts no larger than the frame before and grows with the bytes that
 * really arrive. All zero is empty. */
#pragma once

#include "daemon/base/alloc.h"
#include "proto/error.h"
#include "proto/text.h"

#define FRAMER_SCRATCH_BYTES (128u << 10)

struct framer {
    VEC(char) unfinished;
    const char *at, *end; /* the bytes that are still to be cut */
    size_t last_bytes;    /* the size of the last whole frame; 0 until there has been one */
    bool is_frugal;       /* set by the owner: reserve nothing for bytes that may never come */
};

/* Returns where to read the next bytes to, and sets `size` to how many fit. `scratch` is the
 * worker's shared buffer, of FRAMER_SCRATCH_BYTES. Report the bytes read with framer_filled. */
char *framer_space(struct framer *framer, char *scratch, size_t *size);
void framer_filled(struct framer *framer, size_t size);

/* Gives the next frame's message, valid until the next call. When no whole frame is left, the
 * message's data is NULL, the framer has saved the unfinished bytes, and the scratch memory is free
 * again. After a failure the connection must end. */
bool framer_next(struct framer *framer, struct text *message, struct error *error);

void framer_free(struct framer *framer);
