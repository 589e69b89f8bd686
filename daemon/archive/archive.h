/* A node's archive and its two threads. One reads (reader.h) and one writes (upkeep.h), so a long
 * read holds up no sender, no round and no filing, and a slow sync holds up no answer. A node that
 * is no keeper has them too: it may hold the history, or have files from when it was one. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "daemon/series/call.h"

struct archive_setup {
    const Piece__Reports *stores; /* the node's, its own first */
    uint64_t most_bytes;
    /* Both are called on the archive's threads, with the switchboard's context. */
    struct switchboard switchboard;
    void (*report)(void *context, const Piece__Holding *holding);
};

struct archive;

/* The reports must outlast the archive. */
struct archive *archive_start(const struct archive_setup *setup);

/* Any thread may call these two, and neither waits for the disk. The first takes a hold of its own,
 * and the second reads the piece of a WORK_CALL. */
void archive_publish(struct archive *archive, struct snapshot *snapshot);
void archive_receive(struct archive *archive, const struct piece *piece);

/* Ends the threads and frees the archive. Returns false, and frees nothing, if a thread is stuck on
 * the disk. */
bool archive_stop(struct archive *archive);
