/* What InfluxDB's clients ask before they write: /ping, /health, and CREATE DATABASE at /query. */
#pragma once

#include "daemon/http/routes.h"

extern const struct route *const influx_side_routes[];

/* Writes the error as the body of an answer, in the form of InfluxDB's version 1. */
void influx_write_error(struct exchange *exchange, const struct error *error);
