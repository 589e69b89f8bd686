/* The stores with which a restore begins. A restore founds a cluster with a new id, so no store
 * from before can join it or outvote it, whatever its epoch. The store that has the backup is its
 * only voter. */
#pragma once

#include "daemon/store/open.h"

/* Makes a store in `folder`, which must have none.
 *
 * `restored_as` is "CLUSTER,UNIX_MS,NODE": the new cluster's id in hexadecimal, the time of the
 * restore, and the node that has the backup. If it is NULL, that is this node, now.
 *
 * With no `backup_path`, the store has no state, but belongs to that cluster. An empty store would
 * not do: a few of them could found a cluster of their own.
 *
 * ",late" may follow NODE, for a node that was away and may have taken samples since the restore.
 * The new store then succeeds the one in `old_folder`: see succession.h. */
bool restore_store(const char *folder, const char *old_folder, struct owner owner,
                   const char *backup_path, const char *restored_as, struct error *error);
