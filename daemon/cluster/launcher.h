/* What a lasting node tells welford-launch about itself. The launcher decides from this whether to
 * start a job, and on which hosts. */
#pragma once

#include "daemon/store/store.h"
#include "daemon/transport/key_file.h"
#include "daemon/tree/node.h"

/* Returns the status as a JSON object, in a piece of the kind PIECE_STATUS. */
struct piece *launcher_describe(const char *name, const struct node_view *view,
                                const struct store_status *store, const struct key_reading *key);
