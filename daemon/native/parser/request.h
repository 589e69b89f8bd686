/* Decodes a frame into a Request. protobuf-c copies every column, which costs as much as folding
 * it, so the usual batch is read here instead, with its columns left in the frame. They are then
 * not aligned. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/intake/column.h"
#include "proto/error.h"
#include "proto/text.h"

/* Returns NULL if the frame is malformed. The request lives in `arena`, and may point into
 * `frame`. */
const Welford__Request *request_unpack(struct arena *arena, struct text frame);
