/* Gets a file from another node, a chunk at a time, and serves such requests. */
#pragma once

#include "daemon/archive/vault.h"
#include "daemon/replica/snapshot.h"
#include "daemon/series/call.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct fetch {
    struct switchboard switchboard;
    struct draft draft;

    Piece__Call request; /* its digest is 0 while there is no fetch */
    uint64_t size;
    int64_t asked_ms;
    unsigned failures; /* each moves on to another node */
    uint64_t failed_digest;
    int64_t due_ms; /* no fetch begins before then */
};

static inline bool fetch_is_open(const struct fetch *fetch)
{
    return fetch->request.digest != 0;
}

/* Finds a node that has the file, as far as the roster tells. */
bool fetch_find_node(const struct fetch *fetch, const struct snapshot *snapshot,
                     const Piece__Roster *roster, uint64_t digest, uint32_t *rank);
void fetch_begin(struct fetch *fetch, const struct snapshot *snapshot, const Piece__File *file,
                 uint32_t rank, int64_t now_ms);

/* Takes a CHUNK, and after the last adds the file to the vault. `error` is set if it cannot be
 * written, and emptied if it can. */
void fetch_receive(struct fetch *fetch, const Piece__Call *call, int64_t now_ms,
                   struct error *error);

/* Gives the fetch up if the node is silent. */
void fetch_watch(struct fetch *fetch, int64_t now_ms);
void fetch_end(struct fetch *fetch);

/* Answers a FETCH. Any thread may call it. */
void fetch_serve(struct vault *vault, const Piece__Call *request, struct switchboard switchboard);
