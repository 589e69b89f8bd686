/* The key with which the kernel signs Open MPI's connections under the service. It is derived from
 * the tree key, and kept in a file that is only in the node's memory. The launcher gives that
 * file's path to deploy/launch/ports.c. Only the node's user and root can open it. */
#pragma once

#include "daemon/config/tree_key.h"

#define SIGNING_PATH_SIZE 40

/* Returns the file's descriptor, or -1 if the operator has turned signing off. */
int signing_open(void);

/* Replaces the key in the file, and gives the file's path. Does nothing if `descriptor` is -1. */
bool signing_offer(int descriptor, const struct tree_key *key, char path[SIGNING_PATH_SIZE],
                   struct error *error);
