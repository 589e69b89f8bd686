/* The rule for where a node may listen: off loopback only with TLS and tokens, or on a network that
 * the operator calls trusted. */
#pragma once

#include <netdb.h>

#include "daemon/config/config.h"

/* `resolved` holds all the addresses that the port's host name stands for. */
bool exposure_allows(const struct config *config, const struct port *port,
                     const struct addrinfo *resolved, struct error *error);

/* Applies the rule to every port. A name that does not resolve is left for the bind to report. */
bool exposure_check(const struct config *config, struct error *error);
