#include "daemon/store/open.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/store/checkpoint.h"
#include "daemon/store/feed_shelves.h"
#include "daemon/store/journal.h"
#include "daemon/store/mark.h"
#include "daemon/store/receipt_rows.h"
#include "daemon/store/space.h"

#define APPLICATION_ID 0x57454c46 /* "WELF" */
#define DRAFT_PREFIX "new-" STORE_FILE "-"
#define LOCK_WAIT_MS 1000 /* long enough for a killed daemon to be gone */

static const char schema[] =
    "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL;"
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL;"
    "BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d;"
    "CREATE TABLE identity (id INTEGER, cluster TEXT, host TEXT, node TEXT, checksum INTEGER);"
    "CREATE TABLE state (next_generation INTEGER, trimmed INTEGER, last INTEGER,"
    " checkpoint INTEGER, kept INTEGER, logged INTEGER, marks INTEGER, checksum INTEGER);"
    "CREATE TABLE streams (id INTEGER PRIMARY KEY, batch INTEGER, refused INTEGER, mark INTEGER,"
    " checksum INTEGER);"
    "CREATE TABLE pieces (shelf INTEGER, number INTEGER, place INTEGER, ends INTEGER,"
    " kind INTEGER, checksum INTEGER, data BLOB, PRIMARY KEY (shelf, number, place));"
    "INSERT INTO identity VALUES (%lld, %Q, %Q, %Q, %lld);"
    "INSERT INTO state DEFAULT VALUES";

static bool folder_has(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    /* A file that cannot be looked at counts as present. */
    bool has = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
               (errno != ENOENT && errno != ENOTDIR);
    free(path);
    return has;
}

bool folder_sync(const char *folder, struct error *error)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = (descriptor >= 0 && fsync(descriptor) == 0) ||
                  error_set(error, REASON(FAILED), "sync %s: %s", folder, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return synced;
}

bool store_file_exists(const char *folder)
{
    return folder_has(folder, STORE_FILE) || folder_has(folder, WAL_FILE) ||
           folder_has(folder, MARK_FILE);
}

bool store_file_is_in_use(const char *folder)
{
    char *path = path_join(folder, STORE_FILE);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    bool is_in_use =
        descriptor >= 0 && fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return is_in_use;
}

static uint64_t identity_checksum(uint64_t id, struct owner owner)
{
    const char *names[] = {owner.cluster, owner.host, owner.node};
    for (size_t i = 0; i < LENGTH(names); i++)
        id = db_checksum(NUMBERS(id), names[i], strlen(names[i]));
    return id;
}

static bool write_draft(const char *path, uint64_t id, struct owner owner, struct error *error)
{
    struct db db = {0};
    char *sql =
        sqlite3_mprintf(schema, DB_PAGE_BYTES, APPLICATION_ID, STORE_FORMAT, (long long)id,
                        owner.cluster, owner.host, owner.node, identity_checksum(id, owner));
    db_connect(&db, path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    db_check(&db, sql ? SQLITE_OK : SQLITE_NOMEM);
    db_script(&db, sql);
    receipt_rows_create(&db);
    db_write_state(&db);
    db_script(&db, "COMMIT; PRAGMA journal_mode = WAL");
    db_disconnect(&db);
    sqlite3_free(sql);
    *error = db.error;
    return !db.code;
}

bool store_file_create(const char *folder, struct owner owner, uint64_t id, struct error *error)
{
    char name[64];
    snprintf(name, sizeof name, DRAFT_PREFIX "%016" PRIx64, random_id());
    char *draft = path_join(folder, name), *file = path_join(folder, STORE_FILE);
    bool made = write_draft(draft, id, owner, error);
    if (made && link(draft, file) == 0) /* unlike rename, it replaces nothing */
        made = mark_create(folder, id, error);
    else if (made && errno != EEXIST)
        made = error_set(error, REASON(FAILED), "link: %s", strerror(errno));
    unlink(draft);
    free(draft);
    free(file);
    return (made && folder_sync(folder, error)) || error_wrap(error, "make a store in %s", folder);
}

/* Removes the drafts that a process left if it was killed while it made the store. */
static void remove_drafts(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

/* Fails the db for a store that is sound, but not this daemon's to open. */
#define refuse(db, ...) db_fail(db, SQLITE_PERM, __VA_ARGS__)

static void check_format(struct db *db, uint64_t format)
{
    if (format > STORE_FORMAT)
        refuse(db,
               "it has format %" PRIu64 ", and this welfordd reads up to format %d. Run the newer "
               "welfordd that wrote it",
               format, STORE_FORMAT);
    else if (format == 0)
        db_damaged(db, "it has no format version");
}

/* Checks the header before SQLite sees the file. SQLite would take an empty file for a new database
 * and delete its write-ahead log, and it would roll back the journal of another program's
 * database. */
static void check_header(struct db *db)
{
    struct {
        char magic[60];
        uint32_t user_version, incremental_vacuum, application_id;
    } header;
    int descriptor = open(db->files[FILE_MAIN].path, O_RDWR | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? -1 : read(descriptor, &header, sizeof header);
    if (size < 0 && errno == ENOENT)
        db_damaged(db, STORE_FILE " is missing");
    else if (size < 0)
        refuse(db, "open " STORE_FILE ": %s", strerror(errno));
    else if (size < (ssize_t)sizeof header)
        db_damaged(db, STORE_FILE " has only %zd bytes", size);
    else if (strncmp(header.magic, "SQLite format 3", sizeof header.magic) != 0 ||
             be32toh(header.application_id) != APPLICATION_ID)
        db_damaged(db, STORE_FILE " is not a Welford store");
    else
        check_format(db, be32toh(header.user_version));
    if (descriptor >= 0)
        close(descriptor);
}

static const char *column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

static void check_owner(struct db *db, struct owner owner)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT id, cluster, host, node, checksum FROM identity", NO_NUMBERS);
    while (db_next(db, row)) {
        struct owner found = {column_text(row, 1), column_text(row, 2), column_text(row, 3)};
        if (db_column(row, 4) != identity_checksum(db_column(row, 0), found))
            continue;
        db->id = db_column(row, 0);
        if (strcmp(found.host, owner.host) != 0 || strcmp(found.node, owner.node) != 0)
            refuse(db,
                   "it belongs to the node %s of the host %s. Move it back to a folder of that "
                   "node's name; a new host can take the old one's place with --node %s",
                   found.node, found.host, found.host);
        else if (owner.cluster && strcmp(found.cluster, owner.cluster) != 0)
            refuse(db,
                   "it belongs to the cluster \"%s\", not \"%s\". Start with that --cluster, or "
                   "with another --state-dir",
                   found.cluster, owner.cluster);
    }
    if (!db->id)
        db_damaged(db, "its identity fails its checksum");
}

/* SQLite reads a path with ? or % in it wrongly as a URI, so every byte is escaped. */
static char *unlocked_uri(const char *file)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (const char *c = file; *c; c++)
        sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*c);
    sqlite3_str_appendall(uri, "?immutable=1");
    return sqlite3_str_finish(uri);
}

/* The identity is in the main file from the start and never changes, so it can be read without the
 * lock or the write-ahead log. */
bool store_file_is_anothers(const char *folder, struct owner owner, bool *is_anothers,
                            struct error *error)
{
    char *file = path_join(folder, STORE_FILE), *uri = unlocked_uri(file);
    struct db db = {0};
    db_connect(&db, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
    owner.cluster = NULL;
    check_owner(&db, owner);
    db_disconnect(&db);
    sqlite3_free(uri);
    free(file);
    *is_anothers = db.code == SQLITE_PERM;
    /* For a file that is missing or damaged, store_file_open has the better message. */
    return db.code != SQLITE_IOERR ||
           error_set(error, REASON(FAILED), "store %s: %s", folder, db.error.text);
}

static void lock(struct db *db)
{
    db_connect(db, db->files[FILE_MAIN].path, SQLITE_OPEN_READWRITE);
    if (db->code)
        return;
    sqlite3_busy_timeout(db->sqlite, LOCK_WAIT_MS);
    /* Exclusive locking needs no shared memory, which network file systems lack. */
    db_script(db, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA trusted_schema = OFF;"
                  "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                  "PRAGMA temp_store = MEMORY; BEGIN EXCLUSIVE; COMMIT");
}

static void check_structure(struct db *db)
{
    /* The write-ahead log may hold a newer header than the main file. */
    check_format(db, db_run(db, "PRAGMA user_version", NO_NUMBERS));
    sqlite3_stmt *row = db_query(db, "PRAGMA integrity_check(1)", NO_NUMBERS);
    while (db_next(db, row)) {
        /* The check lists a read that failed as one of its findings, which db_check tells apart. */
        if (strcmp(column_text(row, 0), "ok") != 0)
            db_check(db, SQLITE_CORRUPT);
    }
}

static Piece__Report *read_report(struct db *db, struct owner owner)
{
    Piece__Report *report = must_alloc(sizeof *report);
    piece__report__init(report);
    report->node = must_copy_string(owner.node);
    report->host = must_copy_string(owner.host);
    report->path = must_copy_string(db->folder);
    report->store = db->id;
    report->next_generation = db->state.next_generation;
    report->trimmed = db->state.trimmed;
    report->last = db->state.last;
    report->stored_epoch = db->state.stored_epoch;

    struct piece *roster = shelf_get_only(db, SHELF_ROSTER);
    if (roster)
        report->roster = (ProtobufCBinaryData){roster->size, must_copy(roster->data, roster->size)};
    else if (db->state.checkpoint)
        db_damaged(db, "its roster is missing");
    piece_release(roster);

    struct piece *settlement = shelf_get_only(db, SHELF_SETTLEMENT);
    if (settlement)
        report->settlement = piece__settlement__unpack(NULL, settlement->size, settlement->data);
    piece_release(settlement);
    return report;
}

static void explain(const struct db *db, struct error *error)
{
    if (db->code == SQLITE_BUSY)
        error_format(error, REASON(FAILED),
                     "store %s is in use by another process. Stop that one, or give this one "
                     "another --state-dir",
                     db->folder);
    else if (db->code == SQLITE_CORRUPT || db->code == SQLITE_NOTADB || db->code == SQLITE_ERROR)
        error_format(error, REASON(FAILED),
                     "store %s is damaged: %s. It was not changed. Move that folder out of the "
                     "state folder to start without it, or restore the cluster from a backup",
                     db->folder, db->error.text);
    else
        error_format(error, REASON(FAILED), "store %s: %s", db->folder, db->error.text);
}

struct db *store_file_open(const char *folder, struct owner owner, Piece__Report **report,
                           struct error *error)
{
    struct db *db = must_zalloc(sizeof *db);
    db->folder = must_copy_string(folder);
    files_init(db);
    db->found_wal = folder_has(folder, WAL_FILE);
    check_header(db);
    if (!db->code)
        lock(db);
    files_open(db);
    check_structure(db);
    check_owner(db, owner);
    db_read_state(db);
    bool has_mark = mark_check(db);
    journal_read(db, db->state.trimmed, NULL, NULL);
    journal_read_streams(db, NULL, NULL);
    receipt_rows_read(db, NULL, NULL);
    shelf_read(db, WHOLE(SHELF_READINGS), NULL, NULL);
    feed_shelves_read(db, NULL);
    checkpoint_read_with_log(db, NULL, NULL);
    *report = read_report(db, owner);
    if (db->code) {
        explain(db, error);
        message_free(*report);
        store_file_close(db);
        return NULL;
    }
    if (!has_mark)
        log_warning("store %s has no readable " MARK_FILE ", as is normal once after an upgrade "
                    "from 0.1.0. This start cannot check that it has its newest commits",
                    folder);
    space_init(db);
    remove_drafts(folder);
    return db;
}

void store_file_close(struct db *db)
{
    bool leave_wal = (db->found_wal && !db->has_begun) || (!db->code && !files_check_contents(db));
    if (db->sqlite)
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, (int)leave_wal, NULL);
    db_disconnect(db);
    files_close(db);
    free(db->folder);
    free(db);
}
