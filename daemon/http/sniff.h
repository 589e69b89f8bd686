/* Holds a connection to the HTTPS port until its first byte shows whether it speaks TLS, because
 * libmicrohttpd would drop plain HTTP without a word. */
#pragma once

#include "daemon/server/connection.h"

/* Takes a new client's descriptor, and passes it on to http_adopt if the client speaks TLS. */
void sniff_adopt(struct worker *worker, int descriptor, const struct error *refusal);
