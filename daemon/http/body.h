/* The body of a push, as it arrives and is unpacked. All zero is empty, and not compressed. */
#pragma once

#include "daemon/base/alloc.h"
#include "proto/error.h"
#include "proto/text.h"

#define BODY_MAX_BYTES (16u << 20) /* as sent, and unpacked */

struct body {
    VEC(char) bytes;
    size_t sent_bytes;
    size_t expected_bytes;   /* by its Content-Length, with its decoder's padding */
    struct z_stream_s *gzip; /* NULL unless it is compressed */
    bool is_within_gzip;     /* a gzip stream has begun, and not ended */
};

/* Takes the request's Content-Encoding, or NULL. Returns false for one that cannot be unpacked. */
bool body_set_encoding(struct body *body, const char *encoding);

bool body_check_size(uint64_t size, struct error *error);
bool body_append(struct body *body, struct text part, struct error *error);

/* Fails if a compressed body was cut short. */
bool body_end(const struct body *body, struct error *error);

void body_free(struct body *body);
