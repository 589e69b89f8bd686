/* Whether a request's token grants what its route needs. */
#pragma once

#include "daemon/http/exchange.h"

bool authorize(const struct exchange *exchange, struct error *error);
