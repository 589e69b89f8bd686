/* The rule for where a node may listen. */
#pragma once

#include <netdb.h>

#include "daemon/config/config.h"

/* `address` is one of the config's own, and `resolved` is all that it stands for. */
bool exposure_allows(const struct config *config, const struct address *address,
                     const struct addrinfo *resolved, struct error *error);

/* Resolves every listener's address. One that does not resolve is left for the bind to report. */
bool exposure_check(const struct config *config, struct error *error);
