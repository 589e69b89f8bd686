#include "daemon/store/restore.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/store/backup.h"
#include "daemon/store/shelf.h"
#include "daemon/tree/node.h"

#define FIRST_CHECKPOINT 1

struct filling {
    struct db *db;
    uint64_t place;
};

static void put_piece(void *context, const struct piece *piece, bool is_last)
{
    struct filling *filling = context;
    shelf_put(filling->db,
              (struct position){SHELF_CHECKPOINT, FIRST_CHECKPOINT, filling->place++, is_last},
              piece);
}

static void put_message(struct db *db, enum shelf shelf, enum piece_kind kind, const void *message)
{
    struct piece *piece = piece_new(kind, protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, piece->data);
    shelf_put_only(db, shelf, piece);
    piece_release(piece);
}

/* The members stay, so that answers know who was missing when. */
static void put_roster(struct db *db, const struct backup *backup,
                       const Piece__Settlement *settlement)
{
    Piece__Notice notice = PIECE__NOTICE__INIT, *notices[] = {&notice};
    struct error text;
    notice.unix_ms = clock_unix_us() / 1000;
    error_format(&text, REASON(FAILED),
                 "restored %" PRIu64 " series on %s, from a backup that was %" PRId64 " s old",
                 backup->series_count, settlement->root_node,
                 int64_max(notice.unix_ms - backup->epoch->unix_ms, 0) / 1000);
    notice.text = text.text;
    log_info("%s", text.text);

    Piece__Roster roster = *backup->roster;
    roster.cluster = roster.job = settlement->cluster;
    roster.is_provisional = false;
    roster.n_voters = settlement->n_voters;
    roster.voters = settlement->voters;
    roster.n_notices = LENGTH(notices);
    roster.notices = notices;
    put_message(db, SHELF_ROSTER, PIECE_ROSTER, &roster);
}

static void found_cluster(struct db *db, const char *node, const struct backup *backup,
                          const char *replaced)
{
    VEC(uint64_t) clusters = {0};
    vec_push(&clusters, backup->roster->cluster);
    for (const char *id = replaced; id; id = strchr(id, ','))
        vec_push(&clusters, strtoull(id += *id == ',', NULL, 16));

    Piece__Voter voter = PIECE__VOTER__INIT, *voters[] = {&voter};
    Piece__Settlement settlement = PIECE__SETTLEMENT__INIT;
    settlement.cluster = random_id();
    settlement.generation = backup->epoch->number >> EPOCH_SEQUENCE_BITS;
    settlement.root_store = voter.store = db->id;
    settlement.root_node = voter.name = (char *)node;
    settlement.take_overs = backup->roster->take_overs;
    settlement.n_voters = LENGTH(voters);
    settlement.voters = voters;
    settlement.n_replaced = clusters.count;
    settlement.replaced = clusters.at;
    settlement.origin_unix_ms = backup->epoch->unix_ms - backup->epoch->clock_ms;
    settlement.clock_ahead_ms = -settlement.origin_unix_ms;
    put_message(db, SHELF_SETTLEMENT, 0, &settlement);
    put_roster(db, backup, &settlement);
    vec_free(&clusters);

    db->state.next_generation = settlement.generation + 1;
    db->state.checkpoint = FIRST_CHECKPOINT;
    db->state.stored_epoch = backup->epoch->number;
}

bool restore_store(const char *folder, struct owner owner, const char *backup_path,
                   const char *replaced, struct error *error)
{
    Piece__Report *report;
    struct db *db = store_file_create(folder, owner, error)
                        ? store_file_open(folder, owner, &report, error)
                        : NULL;
    if (!db)
        return false;
    message_free(report);
    struct backup backup;
    db_begin(db);
    bool is_made = backup_read(&backup, backup_path, put_piece, &(struct filling){.db = db}, error);
    if (is_made)
        found_cluster(db, owner.node, &backup, replaced);
    is_made = is_made && db_commit(db, error);
    backup_free(&backup);
    store_file_close(db);
    return is_made;
}
