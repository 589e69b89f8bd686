/* Whether a request's token grants what its route needs. */
#pragma once

#include "daemon/http/exchange.h"

/* Sets the exchange's grant. */
bool authorize(struct exchange *exchange, struct error *error);

/* After a reload: fails an exchange that is under way, if its token no longer allows it. */
void authorize_again(struct exchange *exchange);
