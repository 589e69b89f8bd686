/* Picks the file systems whose space is the host's own from the text of /proc/self/mountinfo. */
#pragma once

#include <stdint.h>

#include "daemon/host/parser/metrics.h"
#include "proto/text.h"

#define MOUNT_PATH_SIZE 4096

struct mount {
    uint64_t id;
    struct text device; /* MAJOR:MINOR, which all mounts of one file system share */
    char path[MOUNT_PATH_SIZE];
};

/* Takes lines off `rest` up to the next mount of a writable file system that is on a disk, or is
 * the root. Returns false if there is none. */
bool mounts_take(struct text *rest, struct mount *mount);

/* A file system's size, as statvfs gives it. */
struct mount_space {
    double block_bytes, blocks, free_blocks;
    double available_blocks; /* the free ones that are not reserved for root */
    double inodes, free_inodes;
};

/* Keeps the figures of the fullest file system in `values`. */
void mounts_note_space(struct host_values *values, struct mount_space space);
