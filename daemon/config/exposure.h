/* The rule for where a node may listen. */
#pragma once

#include <sys/socket.h>

#include "daemon/config/config.h"

/* `address` is one of the config's own, and `resolved` is what it stands for. */
bool exposure_allows(const struct config *config, const struct address *address,
                     const struct sockaddr *resolved, struct error *error);

/* Resolves every listener's address. One that does not resolve is left for the bind to report. */
bool exposure_check(const struct config *config, struct error *error);
