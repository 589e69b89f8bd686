/* Recognises the one statement of InfluxQL that a sender needs before it writes. */
#pragma once

#include <stdbool.h>

/* Whether the query is a CREATE DATABASE, and no further statement. */
bool influx_query_only_creates_database(const char *query);
