/* Whether a request's token grants what its route needs. */
#pragma once

#include "daemon/http/exchange.h"

/* Sets the exchange's grant. */
bool authorize(struct exchange *exchange, struct error *error);
