/* Who may ask. Every request passes here before its route sees it. */
#pragma once

#include "daemon/http/exchange.h"

/* The exchange's route is NULL if its path is unknown. */
bool guard_admits(const struct exchange *exchange, const char *method, struct error *error);
