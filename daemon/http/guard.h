/* Keeps other sites' pages from using a node through a visitor's browser, by a request's Host and
 * Origin. Every request passes here before its route sees it. */
#pragma once

#include "daemon/http/exchange.h"

bool guard_admits(const struct exchange *exchange, const char *method, struct error *error);
