/* Holds a connection to the HTTPS port until its first byte shows whether it speaks TLS, because
 * libmicrohttpd would drop plain HTTP without a word. */
#pragma once

#include "daemon/server/connection.h"

/* As http_adopt. */
void sniff_adopt(struct worker *worker, int descriptor, const struct error *refusal);
