#include "daemon/store/space.h"

#include <errno.h>

#include "daemon/store/files.h"

#define PAGES(bytes) ((bytes) / DB_PAGE_BYTES)

#define WAL_FULL_PAGES PAGES(4 << 20)
#define SPARE_PAGES PAGES(1u << 20) /* so few free pages are not worth giving back */
#define RECLAIM_PAGES PAGES(2u << 20)
/* SQLite takes each page of a slice into its cache. The allocator holds on to that memory once it
 * is freed, so a large slice would cost an idle node as much for good. */
#define SLICE_PAGES PAGES(512u << 10)

/* A journal swells and is trimmed all the time. Only pages that were free for this long are
 * surplus, so a steady load moves none. */
#define IDLE_US 3000000

static int note_wal(void *db, sqlite3 *sqlite, const char *name, int pages)
{
    (void)sqlite, (void)name;
    ((struct db *)db)->wal_pages = pages;
    return SQLITE_OK;
}

/* The hook also stops SQLite from emptying the log inside a commit, ahead of acknowledgements. */
void space_init(struct db *db)
{
    sqlite3_wal_hook(db->sqlite, note_wal, db);
    db_script(db, "PRAGMA journal_size_limit = 8388608");
}

/* Copies the write-ahead log into the main file. It checks the files' contents but not their names,
 * so that it can still save the commits of a deleted log from the open file. */
static bool empty_wal(struct db *db, int mode, struct error *error)
{
    /* This is reset even on failure, so that space_tidy waits for another commit to try again. */
    db->wal_pages = 0;
    if (files_check_contents(db)) {
        files_expect_write(db, FILE_MAIN);
        files_expect_write(db, FILE_WAL);
        errno = 0;
        db_check(db, sqlite3_wal_checkpoint_v2(db->sqlite, NULL, mode, NULL, NULL));
        files_check_contents(db);
    }
    db_progress(db);
    return db_finish(db, error);
}

bool space_empty_wal(struct db *db, struct error *error)
{
    return empty_wal(db, SQLITE_CHECKPOINT_RESTART, error);
}

static uint64_t free_pages(struct db *db)
{
    uint64_t pages = db_run(db, "PRAGMA freelist_count", NO_NUMBERS);
    db_finish(db, &(struct error){0});
    return pages;
}

static bool give_back(struct db *db, uint64_t pages)
{
    char sql[64];
    sqlite3_snprintf(sizeof sql, sql, "PRAGMA incremental_vacuum(%d)", (int)pages);
    db_begin(db);
    db_script(db, sql);
    bool is_given = db_commit(db, &(struct error){0});
    sqlite3_db_release_memory(db->sqlite);
    return is_given;
}

static void find_surplus(struct db *db, int64_t now_us)
{
    uint64_t pages = free_pages(db);
    db->idle_pages = size_min(db->idle_pages, pages);
    db->surplus_pages = size_min(db->surplus_pages, pages);
    if (now_us - db->idle_since_us < IDLE_US)
        return;
    db->surplus_pages = db->idle_pages > SPARE_PAGES ? db->idle_pages : 0;
    db->idle_pages = pages;
    db->idle_since_us = now_us;
}

void space_keep_free_pages(struct db *db, int64_t now_us)
{
    db->surplus_pages = 0;
    db->idle_pages = UINT64_MAX;
    db->idle_since_us = now_us;
}

bool space_tidy(struct db *db, int64_t now_us)
{
    if (!db->has_begun)
        return false;
    if (db->wal_pages >= WAL_FULL_PAGES)
        space_empty_wal(db, &(struct error){0});
    find_surplus(db, now_us);
    if (db->surplus_pages == 0)
        return false;
    uint64_t pages = size_min(db->surplus_pages, SLICE_PAGES);
    db->surplus_pages = give_back(db, pages) ? db->surplus_pages - pages : 0;
    /* The main file shrinks only when the log is emptied into it. */
    if (db->surplus_pages == 0)
        empty_wal(db, SQLITE_CHECKPOINT_TRUNCATE, &(struct error){0});
    return db->surplus_pages > 0;
}

void space_reclaim(struct db *db)
{
    if (!db->has_begun)
        return;
    space_empty_wal(db, &(struct error){0});
    if (free_pages(db) > SPARE_PAGES && give_back(db, RECLAIM_PAGES))
        space_empty_wal(db, &(struct error){0});
}
