/* The store's thread and its mailbox. All that arrives during one commit makes up the next. */
#include "daemon/store/store.h"

#include "daemon/base/mailbox.h"
#include "daemon/store/journal.h"
#include "daemon/store/receipt_rows.h"
#include "daemon/store/writer.h"

struct store_letter {
    enum {
        LETTER_SEAL,
        LETTER_BARRIER,
        LETTER_WORK,
        LETTER_STOP,
    } kind;
    struct seal *seal;
    struct work work;
};

struct store {
    struct writer writer;
    Piece__Reports reports;
    pthread_t thread;
    struct mailbox mailbox;

    pthread_mutex_t status_lock;
    struct store_status status;
};

static void letter_free(void *pointer)
{
    struct store_letter *letter = pointer;
    seal_free(letter->seal);
    work_free(&letter->work);
}

static void open_null(struct stores *stores, const struct store_setup *setup)
{
    Piece__Report *report = must_alloc(sizeof *report);
    piece__report__init(report);
    report->node = must_copy_string(setup->node);
    report->host = must_copy_string(setup->host);
    report->store = random_id();
    vec_push(&stores->reports, report);
}

bool store_open(struct store **opened, const struct store_setup *setup, struct error *error)
{
    struct stores stores = {0};
    if (!setup->state_dir) {
        open_null(&stores, setup);
    } else if (!stores_open(&stores, setup, error)) {
        stores_close(&stores);
        return false;
    }
    struct store *store = *opened = must_zalloc(sizeof *store);
    pthread_mutex_init(&store->status_lock, NULL);
    mailbox_init(&store->mailbox, sizeof(struct store_letter), letter_free);
    piece__reports__init(&store->reports);
    store->reports.n_reports = stores.reports.count;
    store->reports.reports = stores.reports.at;
    store->status.id = stores.reports.at[0]->store;
    store->status.path = setup->state_dir ? stores.reports.at[0]->path : NULL;
    store->writer = (struct writer){.stores = stores, .status = store->status};
    return true;
}

const Piece__Reports *store_reports(const struct store *store)
{
    return &store->reports;
}

bool store_read_streams(struct store *store, void (*each)(void *, const struct stream_mark *),
                        void *context, struct error *error)
{
    if (!store->status.path)
        return true;
    struct db *db = store->writer.stores.dbs.at[0];
    journal_read_streams(db, each, context);
    return db_finish(db, error);
}

bool store_read_receipts(struct store *store, void (*each)(void *, const struct receipt *),
                         void *context, struct error *error)
{
    if (!store->status.path)
        return true;
    struct db *db = store->writer.stores.dbs.at[0];
    receipt_rows_read(db, each, context);
    return db_finish(db, error);
}

bool store_open_readings(struct store *store, struct readings_hooks hooks, struct error *error)
{
    if (!store->status.path)
        return true;
    struct db *db = store->writer.stores.dbs.at[0];
    readings_open(&store->writer.readings, db, hooks);
    return db_finish(db, error);
}

bool store_open_feed(struct store *store, struct feed_memory *memory, struct error *error)
{
    if (!store->status.path)
        return true;
    struct db *db = store->writer.stores.dbs.at[0];
    store->writer.feed_shelves = feed_shelves_open(db, memory);
    return db_finish(db, error);
}

/* Gives the writer all the seals and work that were posted. Returns how many barriers were
 * posted. */
static unsigned read_mail(struct store *store, bool *stopping)
{
    size_t count;
    const struct store_letter *letters = mailbox_take(&store->mailbox, &count);
    unsigned barriers = 0;
    for (size_t i = 0; i < count; i++) {
        if (letters[i].kind == LETTER_SEAL)
            vec_push(&store->writer.seals, letters[i].seal);
        else if (letters[i].kind == LETTER_WORK)
            writer_add_work(&store->writer, letters[i].work);
        barriers += letters[i].kind == LETTER_BARRIER;
        *stopping |= letters[i].kind == LETTER_STOP;
    }
    return barriers;
}

static void publish_status(struct store *store)
{
    pthread_mutex_lock(&store->status_lock);
    store->status = store->writer.status;
    pthread_mutex_unlock(&store->status_lock);
}

static void *run(void *argument)
{
    struct store *store = argument;
    struct writer *writer = &store->writer;
    writer_start(writer);
    for (int64_t due_us = 0;;) {
        bool stopping = false;
        mailbox_wait(&store->mailbox, due_us);
        unsigned barriers = read_mail(store, &stopping);
        writer_commit(writer);
        publish_status(store);
        for (; barriers > 0; barriers--)
            writer->hooks.barrier_passed(writer->hooks.context);
        if (stopping)
            break;
        due_us = writer_work(writer);
        publish_status(store);
    }
    writer_stop(writer);
    return NULL;
}

void store_start(struct store *store, const struct store_hooks *hooks)
{
    store->writer.hooks = *hooks;
    store->thread = thread_start("store", run, store);
}

void store_commit(struct store *store, struct seal *seal)
{
    mailbox_post(&store->mailbox, &(struct store_letter){LETTER_SEAL, .seal = seal}, 0);
}

void store_barrier(struct store *store)
{
    mailbox_post(&store->mailbox, &(struct store_letter){.kind = LETTER_BARRIER}, 0);
}

void store_work(struct store *store, struct work work)
{
    mailbox_post(&store->mailbox, &(struct store_letter){LETTER_WORK, .work = work}, 0);
}

void store_status(struct store *store, struct store_status *status)
{
    pthread_mutex_lock(&store->status_lock);
    *status = store->status;
    pthread_mutex_unlock(&store->status_lock);
    status->is_slow = writer_is_slow(&store->writer);
}

void store_stop(struct store *store, void (*abandon)(struct seal *))
{
    mailbox_post(&store->mailbox, &(struct store_letter){.kind = LETTER_STOP}, 0);
    pthread_join(store->thread, NULL);
    for (size_t i = 0; i < store->writer.seals.count; i++)
        abandon(store->writer.seals.at[i]);
    store->writer.seals.count = 0;
}

void store_close(struct store *store)
{
    mailbox_free(&store->mailbox);
    vec_free(&store->writer.seals);
    piece_release(store->writer.feed_shelves.opening);
    stores_close(&store->writer.stores);
    pthread_mutex_destroy(&store->status_lock);
    free(store);
}
