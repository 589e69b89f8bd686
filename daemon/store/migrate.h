/* Brings a store of an older format up to date. docs/store-format.md says what has changed. */
#pragma once

#include "daemon/store/db.h"

bool migrate_is_due(struct db *db);

/* Call it inside a transaction, so that a crash leaves one format or the other. It is part of a
 * start's first write, so a job that is refused leaves the stores readable by the release that
 * wrote them. */
void migrate(struct db *db);
