/* Brings a store of an older format up to date. docs/store-format.md says what has changed. */
#pragma once

#include "daemon/store/db.h"

/* In a transaction, so a crash leaves one format or the other. A start's first write calls it: a
 * job that is refused leaves the stores to the release that wrote them. */
void migrate(struct db *db);
