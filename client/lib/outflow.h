/* What an open stream writes: its batches, and the Defines and Flushes that go between them. */
#pragma once

#include "client/lib/stream.h"

/* Whether the stream holds a batch that is not in flight, or may take one from the window. */
bool outflow_has_batch(const struct stream *stream);

/* Writes as much as the connection takes. */
enum io outflow_write(struct stream *stream);
