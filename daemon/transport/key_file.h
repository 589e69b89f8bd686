/* Follows a lasting node's --tree-key file, so that a new key needs no restart. A thread of its own
 * reads the file, since the disk may hang. The cluster's thread makes these calls. */
#pragma once

#include "daemon/transport/signing.h"

/* What the file held when it was last read. */
struct key_reading {
    struct tree_key key;                  /* zeroed if the node has none, or there is an error */
    struct error error;                   /* its text is empty if there is none */
    char signing_path[SIGNING_PATH_SIZE]; /* see signing.h; empty if the node offers no such key */
};

struct key_file;

/* Returns NULL for a NULL path. The other calls take that as a node with no key. */
struct key_file *key_file_open(const char *path);
void key_file_close(struct key_file *file);

/* Returns at once. The reading is at most half a second old, unless the disk is slow. */
struct key_reading key_file_last(struct key_file *file);
/* Reads the file now. If that takes over a quarter of a second, it returns the last reading. */
struct key_reading key_file_read(struct key_file *file);
