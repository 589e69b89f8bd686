/* Format 1 lacked the time of `last`, and the span of a Part: a sample's time was its epoch's. So
 * those times are filled in from the epochs. A journal's samples had no epoch yet, and stay undated
 * until they are replayed. Nor did it record weights, so its `weight_excess` is 0. */
#include "daemon/store/migrate.h"

#include "daemon/store/checkpoint.h"
#include "daemon/store/receipt_rows.h"

#define FORMAT_1_DOUBLES 11

/* What the pieces so far have said about time. */
struct dating {
    struct time_span epoch;  /* empty in a journal */
    VEC(int64_t) updated_ms; /* by id, in a checkpoint */
};

/* Reallocates a message's `moments` in the current layout, with the new fields zeroed. */
static struct moments *widen(double **doubles, size_t *double_count)
{
    size_t count = *double_count / FORMAT_1_DOUBLES;
    struct moments *moments = must_zalloc(count * sizeof *moments);
    for (size_t i = 0; i < count; i++)
        memcpy(&moments[i], *doubles + i * FORMAT_1_DOUBLES, FORMAT_1_DOUBLES * sizeof(double));
    free(*doubles);
    *doubles = (double *)moments;
    *double_count = count * MOMENTS_DOUBLES;
    return moments;
}

static void date_part(const struct dating *dating, Piece__Part *part)
{
    struct moments *moments = widen(&part->moments, &part->n_moments);
    part->from_ms = dating->epoch.from_ms;
    part->to_ms = dating->epoch.to_ms;
    for (size_t i = 0; i < part_series_count(part); i++)
        moments[i].last_us = (double)part->from_ms * 1000;
}

static void date_saved(struct dating *dating, Piece__Saved *saved)
{
    struct moments *moments = widen(&saved->moments, &saved->n_moments);
    for (size_t i = 0; i < saved->n_ids; i++) {
        moments[i].last_us = (double)saved->updated_ms[i] * 1000;
        vec_extend(&dating->updated_ms, (size_t)saved->ids[i] + 1);
        dating->updated_ms.at[saved->ids[i]] = saved->updated_ms[i];
    }
}

static void date_bucket(const struct dating *dating, Piece__Bucket *bucket)
{
    struct moments *moments = widen(&bucket->moments, &bucket->n_moments);
    for (size_t i = 0; i < bucket->n_ids && bucket->ids[i] < dating->updated_ms.count; i++)
        moments[i].last_us =
            (double)int64_min(dating->updated_ms.at[bucket->ids[i]], bucket->to_ms - 1) * 1000;
}

static struct piece *date_piece(void *context, const struct piece *piece)
{
    struct dating *dating = context;
    void *message = piece_unpack(piece);
    if (piece->kind == PIECE_EPOCH)
        dating->epoch = span_of_us(((const Piece__Epoch *)message)->clock_ms * 1000);
    else if (piece->kind == PIECE_PART)
        date_part(dating, message);
    else if (piece->kind == PIECE_SAVED)
        date_saved(dating, message);
    else if (piece->kind == PIECE_BUCKET)
        date_bucket(dating, message);
    struct piece *dated = piece_pack(piece->kind, message);
    message_free(message);
    return dated;
}

bool migrate_is_due(struct db *db)
{
    return db_run(db, "PRAGMA user_version", NO_NUMBERS) == 1;
}

void migrate(struct db *db)
{
    if (!migrate_is_due(db))
        return;
    checkpoint_drop_unfinished(db); /* nothing has checked those slices */
    static const enum shelf shelves[] = {SHELF_JOURNAL, SHELF_LOG, SHELF_CHECKPOINT};
    for (size_t i = 0; i < LENGTH(shelves); i++) {
        struct dating dating = {0};
        shelf_rewrite(db, shelves[i], date_piece, &dating);
        vec_free(&dating.updated_ms);
    }
    receipt_rows_create(db);
    db_script(db, "PRAGMA user_version = 2");
}
