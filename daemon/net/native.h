/* The node's side of the native protocol, which docs/protocol.md describes. */
#pragma once

#include "daemon/net/connection.h"

extern const struct protocol native_protocol;
