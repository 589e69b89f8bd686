#include "daemon/store/restore.h"

#include <inttypes.h>

#include "daemon/base/system.h"
#include "daemon/store/backup.h"
#include "daemon/store/shelf.h"
#include "daemon/store/succession.h"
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

    Piece__Roster roster = *backup->roster;
    roster.job = settlement->cluster;
    roster.is_provisional = false;
    roster.n_voters = 0;
    roster.n_notices = LENGTH(notices);
    roster.notices = notices;
    shelf_put_message(db, SHELF_ROSTER, PIECE_ROSTER, &roster);
}

static bool put_state(struct db *db, const char *backup_path, Piece__Settlement *settlement,
                      struct error *error)
{
    struct backup backup;
    char *archive_folder = path_join(db->folder, ARCHIVE_FOLDER);
    struct backup_target target = {put_piece, &(struct filling){.db = db}, archive_folder};
    bool is_whole = backup_read(&backup, backup_path, &target, error);
    free(archive_folder);
    if (is_whole) {
        settlement->generation = epoch_generation(backup.epoch->number);
        settlement->root_store = db->id;
        settlement->take_overs = backup.roster->take_overs;
        settlement->origin_unix_ms = backup.epoch->unix_ms - backup.epoch->clock_ms;
        settlement->clock_ahead_ms = -settlement->origin_unix_ms;
        put_roster(db, &backup, settlement);
        db->state.next_generation = settlement->generation + 1;
        db->state.checkpoint = FIRST_CHECKPOINT;
        db->state.stored_epoch = backup.epoch->number;
    }
    backup_free(&backup);
    return is_whole;
}

/* With no list of voters, a settlement's root is the only one. Its store is unknown here. The
 * caller frees `root_node`. */
static Piece__Settlement settlement_of(const char *restored_as, const char *node, bool *is_late)
{
    Piece__Settlement settlement = PIECE__SETTLEMENT__INIT;
    settlement.cluster = settlement.root_store = random_id();
    settlement.restored_unix_ms = clock_unix_us() / 1000;
    if (restored_as) {
        char *rest;
        settlement.cluster = strtoull(restored_as, &rest, 16);
        settlement.restored_unix_ms = strtoll(rest + (*rest == ','), &rest, 10);
        node = rest + (*rest == ',');
    }
    size_t size = strcspn(node, ",");
    *is_late = strcmp(node + size, ",late") == 0;
    settlement.root_node = must_copy_string(node);
    settlement.root_node[size] = '\0';
    return settlement;
}

static struct db *create(const char *folder, struct owner owner, uint64_t id, struct error *error)
{
    Piece__Report *report;
    struct db *db = store_file_create(folder, owner, id, error)
                        ? store_file_open(folder, owner, &report, error)
                        : NULL;
    if (db)
        message_free(report);
    return db;
}

bool restore_store(const char *folder, const char *old_folder, struct owner owner,
                   const char *backup_path, const char *restored_as, struct error *error)
{
    bool is_late;
    Piece__Settlement settlement = settlement_of(restored_as, owner.node, &is_late);
    struct predecessor old =
        is_late ? predecessor_open(old_folder, owner) : (struct predecessor){0};
    struct db *db = create(folder, owner, old.db ? old.db->id : random_id(), error);
    bool is_made = db != NULL;
    if (db) {
        db_begin(db);
        is_made = (!backup_path || put_state(db, backup_path, &settlement, error)) &&
                  (!old.db || predecessor_hand_over(&old, db, &settlement, error));
        shelf_put_message(db, SHELF_SETTLEMENT, 0, &settlement);
        is_made = is_made && db_commit(db, error);
        store_file_close(db);
    }
    predecessor_close(&old);
    free(settlement.root_node);
    return is_made;
}
