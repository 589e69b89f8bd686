/* A piece is one encoded message of piece.proto. It is immutable and has a reference count, so that
 * the same bytes can go to every child and to the store's thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "daemon/base/alloc.h"
#include "daemon/series/grid.h"
#include "daemon/stats/moments.h"
#include "piece.pb-c.h"
#include "proto/text.h"

/* A piece with series ends once it has this many bytes. */
#define PIECE_TARGET_BYTES (256u << 10)
#define PIECE_MAX_BYTES (1u << 30)

/* An epoch's number has its job's generation in the high bits, and a sequence in this many low
 * bits. */
#define EPOCH_SEQUENCE_BITS 32

static inline uint64_t epoch_generation(uint64_t epoch)
{
    return epoch >> EPOCH_SEQUENCE_BITS;
}

#define MOMENTS_DOUBLES (sizeof(struct moments) / sizeof(double))

enum piece_kind {
    /* Stores hold these numbers on disk, so they must not change. */
    PIECE_EPOCH = 1,
    PIECE_PART = 2,
    PIECE_SAVED = 3,
    PIECE_ROSTER = 4,
    PIECE_BUCKET = 5,
    PIECE_REMOVED = 6,
    PIECE_MERGED = 7,
    PIECE_READINGS = 8,
    PIECE_UNFILED = 9,
    PIECE_CATALOG = 10,
    PIECE_FEED = 11,
    PIECE_TOTALS = 12,
    PIECE_POINTS = 13,

    PIECE_CONTRIBUTION = 32,
    PIECE_HURRY,
    PIECE_REPORTS,
    PIECE_PLAN,
    PIECE_VOTE,
    PIECE_WAITING,
    PIECE_END,
    PIECE_CALL,
    /* Pieces of these kinds have no data. */
    PIECE_LOADED, /* ends the recovered state */
    PIECE_READY,  /* sent up: this subtree has finished the phase of recovery */
    PIECE_GO,     /* sent down: every rank has finished it */
    PIECE_ALIVE,

    /* These are the messages of a channel, which carry all the kinds above between ranks. */
    PIECE_HELLO = 60,
    PIECE_TLS,

    /* These cross only a node's own socket. welford-launch knows the first four by number. */
    PIECE_STATUS = 64, /* asks for the status, or has it as JSON */
    PIECE_CAN_LAUNCH = 65,
    PIECE_CANNOT_LAUNCH = 66,
    PIECE_END_JOB = 67,
    PIECE_JOIN,
    PIECE_REFUSED,     /* has the text that says why the node cannot join */
    PIECE_BUSY,        /* the node expects pieces soon, so its relay should wake */
    PIECE_MAPPED,      /* the node has mapped the relay's pool */
    PIECE_GOODBYE,     /* the node leaves the job in order */
    PIECE_CREDENTIALS, /* the node has joined, and this is what its relay shows the neighbours */
};

struct piece {
    atomic_uint references;
    enum piece_kind kind;
    size_t size;
    uint8_t *data;
    void (*free)(struct piece *piece); /* for one that piece_new did not make; else NULL */
};

struct pieces {
    struct piece **at;
    size_t count, capacity;
};

/* Each makes a piece with one reference. After piece_new, the caller fills the data. */
struct piece *piece_new(enum piece_kind kind, size_t size);
struct piece *piece_pack(enum piece_kind kind, const void *message);
struct piece *piece_of_text(enum piece_kind kind, struct text data);

/* Decodes the piece into the message of its kind, which the caller frees with message_free. Pieces
 * come from this program, and are checksummed on disk, so one that does not decode is a bug. */
void *piece_unpack(const struct piece *piece) __attribute__((returns_nonnull));
void message_free(void *message);
/* Returns a deep copy of any message, for message_free. */
void *message_copy(const void *message) __attribute__((returns_nonnull));

struct piece *piece_hold(struct piece *piece);
void piece_release(struct piece *piece);
void pieces_release(struct pieces *pieces);

static inline const struct moments *moments_column(const double *doubles)
{
    return (const struct moments *)doubles;
}

static inline size_t part_series_count(const Piece__Part *part)
{
    return part->n_moments / MOMENTS_DOUBLES;
}

/* The span of any message that has one. */
#define SPAN_OF(message) ((struct time_span){(message)->from_ms, (message)->to_ms})

static inline struct time_span part_span(const Piece__Part *part)
{
    return SPAN_OF(part);
}

/* Whether the rounds go on without the samples of a member that is present. */
static inline bool member_is_late(const Piece__Member *member)
{
    return member->health->late || member->health->disk_failing;
}

static inline bool holding_lacks(const Piece__Holding *holding, uint64_t digest)
{
    for (size_t i = 0; i < holding->n_lacking; i++)
        if (holding->lacking[i] == digest)
            return true;
    return false;
}

/* Whether any member has reported its files without listing this one as lacking. */
static inline bool members_have_file(Piece__Member *const *members, size_t count, uint64_t digest)
{
    for (size_t i = 0; i < count; i++)
        if (members[i]->holding && !holding_lacks(members[i]->holding, digest))
            return true;
    return false;
}

/* Until every keeper has reported in the job, no file is known to be lost. */
static inline bool members_have_lost_file(Piece__Member *const *members, size_t count,
                                          uint64_t digest)
{
    for (size_t i = 0; i < count; i++)
        if (members[i]->keeper && !members[i]->holding)
            return false;
    return !members_have_file(members, count, digest);
}

/* Takes the first key off a `keys` field. */
static inline struct text keys_next(const char **keys)
{
    struct text key = text_of(*keys);
    *keys += key.size + 1;
    return key;
}
