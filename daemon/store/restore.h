/* Makes a store from a backup. The store founds a cluster of its own, with a new id and with itself
 * as the only voter. So no store from before can join it or outvote it, whatever its epoch. */
#pragma once

#include "daemon/store/open.h"

/* Makes the store in `folder`, which must have none. `replaced` lists the ids of the clusters whose
 * place it takes, beside the backup's own, in hexadecimal with commas. It may be NULL. */
bool restore_store(const char *folder, struct owner owner, const char *backup_path,
                   const char *replaced, struct error *error);
