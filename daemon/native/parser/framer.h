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
    const char *at, *end; /* of the bytes being cut */
    size_t last_bytes;    /* of the frame before; once there is one, this is the native protocol */
    bool is_frugal;       /* set by its owner: keep no room for bytes that may never come */
};

/* Where to put the next bytes. `scratch` has FRAMER_SCRATCH_BYTES. */
char *framer_space(struct framer *framer, char *scratch, size_t *size);
void framer_filled(struct framer *framer, size_t size);

/* Gives the next message, valid until the next call. Once its data is NULL, the rest is kept and
 * the scratch memory is free again. After a failure the connection must end. */
bool framer_next(struct framer *framer, struct text *message, struct error *error);

void framer_free(struct framer *framer);
