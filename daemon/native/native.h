/* The node's side of the native protocol, which docs/protocol.md describes. */
#pragma once

#include "daemon/server/connection.h"

extern const struct protocol native_protocol;
