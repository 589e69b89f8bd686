/* Sets a node's stores aside for a restore. Its new store is first made beside them, as a draft,
 * by store_prepare. So a restore that fails until then has changed nothing. */
#pragma once

#include "daemon/store/folder.h"

/* Renames the stores, and puts the draft in the place of the node's own. */
bool aside_replace_stores(struct folder *folder, struct error *error);

void aside_remove_draft(const struct folder *folder);
