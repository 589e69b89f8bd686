/* Weeks of a cluster with an archive. Each node runs the real reader, upkeep and referrals, with a
 * real folder for each store. It works with lasting nodes and with plain jobs.
 *
 * Senders here wait for no acknowledgement, and batches have no receipts, so the ledger and the
 * chronicle check only that all nodes have the same bits. reference.h says which samples each epoch
 * has, and judge.c checks each answer against that. */
#pragma once

#include "daemon/archive/reader.h"
#include "daemon/archive/upkeep.h"
#include "tests/sim/archive/reference.h"

#define MINUTE_MS INT64_C(60000)
#define MAX_HOSTS 8

/* What the schedules have reached. */
/* clang-format off */
#define ARCHIVE_CASES(X) \
    X(ANSWER) X(SAME_BITS) X(BY_OWN_MEMORY) X(BY_OWN_READER) X(BY_OTHER_KEEPER) \
    X(BY_OTHER_FOR_HISTORY) X(DECLINED) X(NO_KEEPER) X(FINE_SPAN) X(COARSE_SPAN) \
    X(BEFORE_ARCHIVE) X(BEFORE_BEGINNING) X(MERGED_GROUP) X(TIMELINE_BUCKET) X(WITH_LATE) \
    X(WITH_EXPIRED) X(WITHOUT_EXPIRED) X(WITHOUT_DELETED) X(BACK_AFTER_DELETE) X(WITH_GAP) \
    X(TOO_LATE) X(DELETE) X(DELETE_OF_EXPIRED) X(UNDONE_EPOCH) X(UNDONE_CATALOG) X(FILING) \
    X(MERGE) X(FETCH) X(CRASH_ORDERED) X(CRASH_MAKING) X(CRASH_MADE) X(CRASH_LISTED) \
    X(CRASH_FETCHING) X(CRASH_COMPACTING) X(CRASH_ANSWERING) X(KEEPER_AWAY) X(OTHER_HEAD) \
    X(OTHER_KEEPERS) X(KEEPER_WIPED) X(TAKE_OVER) X(TAKE_OVER_TRIMMED) \
    X(MENDED) X(LOST) X(OUT_OF_ROOM) X(OTHER_HISTORY) X(OTHER_REACH)
/* clang-format on */

enum archive_case {
#define X(name) MET_##name,
    ARCHIVE_CASES(X)
#undef X
    MET_COUNT
};

#define MET(saga, name) ((saga)->met[MET_##name])

/* The moments at which a schedule can have a crash. They are in the order of their cases. */
enum moment {
    AT_NONE,
    AT_ORDERED,
    AT_MAKING,
    AT_MADE,
    AT_LISTED,
    AT_FETCHING,
    AT_COMPACTING,
    AT_ANSWERING,
    MOMENTS
};

struct saga {
    struct observer observer; /* comes first, so that the world leads here */
    struct world *world;
    struct reference reference;
    char folder[64]; /* has a folder for each store, named by its id */
    VEC(struct rank *) ranks;
    size_t open_polls;
    uint64_t calls; /* how many ids of commands and referrals are used */
    uint64_t newest_epoch;

    uint64_t archive_bytes[MAX_HOSTS]; /* each host's --archive-size */
    series_set awake;                  /* the series that get samples */
    size_t delete_odds;                /* one read in this many is followed by a delete */

    /* The schedule waits for this moment. The first rank to get there is the victim. */
    enum moment awaited;
    struct rank *victim;

    /* What the schedule has done that an answer may show. */
    bool may_lack_files;  /* the keepers in reach may not have all files between them */
    bool may_be_silent;   /* a keeper hangs */
    bool may_be_damaged;  /* a read may find damage that its keeper did not know of */
    struct spans lost;    /* every copy of these files was destroyed */
    int64_t room_from_ms; /* a keeper has had no room for the files that end by then */
    int64_t slack_ms;     /* by how much a bucket may be wider than the archive's own */

    uint64_t *met;
};

static inline struct saga *saga_of(const struct rank *rank)
{
    return (struct saga *)rank->world->observer;
}

/* ---- saga.c ---- */

/* Call it before any node starts, and saga_free after the world is freed. The cases are added to
 * `met`. */
struct saga *saga_new(struct world *world, uint64_t *met);
void saga_free(struct saga *saga);
void saga_remove_folder(const char *folder);

/* The rank has got to that moment. */
void saga_reach(struct rank *rank, enum moment moment);

/* A node that runs and has published, or NULL. */
struct rank *saga_any_rank(struct saga *saga);
/* Call it only while a job serves. */
struct rank *saga_any_keeper(struct saga *saga);

/* Samples, deletes and questions come at random for this long, or until there is a victim. */
void saga_live(struct saga *saga, int64_t duration_ms);

/* Whether the schedule has destroyed every copy of the file, or no keeper has had room for it. */
bool saga_has_lost(const struct saga *saga, const Piece__File *file);

/* Lets time pass until the keepers have merged all they can. Checks that each then has exactly the
 * catalog's files that it has room for, that no other node has any, and that they are few. */
void saga_check_files(struct saga *saga);

/* ---- archivist.c: stands for archive/archive.c ---- */

struct archivist {
    struct vault vault;
    struct reader reader;
    struct upkeep upkeep;
    char *adopted[HOST_MAX_RANKS];
    int64_t read_us, write_us; /* when the two threads next wake */
    VEC(struct question *) questions;
};

void archivist_start(struct rank *rank);
/* As in a crash: it may leave drafts behind. */
void archivist_end(struct rank *rank);
void archivist_publish(struct rank *rank, const struct snapshot *snapshot);
void archivist_receive(struct rank *rank, const struct piece *piece);
struct switchboard archivist_switchboard(struct rank *rank);

/* Whether it is a keeper that has all the files that it has room for, as far as it knows. */
bool archivist_has_all(const struct rank *rank);

/* Removes a file of the rank's vault, cuts it short, or changes one of its bytes. */
void archivist_spoil(struct rank *rank, uint64_t digest);

/* ---- questions.c: stands for server/question.c ---- */

/* What one node has answered. */
struct opinion {
    uint64_t epoch, bits;
    int64_t from_unix_ms, to_unix_ms;
    bool has_expired;
};

/* One query, which every node is asked. */
struct poll {
    struct arena arena;
    Welford__Query *query;
    series_set selected;
    size_t open;
    VEC(struct opinion) opinions; /* those that have been judged */
};

/* One node's answer. */
struct reply {
    const struct rank *rank;
    const Welford__Coverage *coverage;
    VEC(const Welford__Statistics *) series;
    bool may_lack_files, may_lack_keeper;
};

/* Asks every running node a random query. With a `span` on the cluster's clock, it is for all
 * series in that. */
void questions_ask(struct saga *saga, const struct time_span *span);
void questions_take_reply(struct rank *rank, const struct work *work);
void questions_drop(struct rank *rank);

/* ---- judge.c ---- */

void judge(struct saga *saga, struct poll *poll, const struct reply *reply);
