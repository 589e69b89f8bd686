/* The store's thread and its inbox. All that arrives during one commit makes up the next. */
#include "daemon/store/store.h"

#include "daemon/base/system.h"
#include "daemon/store/journal.h"
#include "daemon/store/receipt_rows.h"
#include "daemon/store/writer.h"

struct inbox {
    VEC(struct seal *) seals;
    VEC(struct work) work;
    unsigned barriers;
};

struct store {
    struct writer writer;
    Piece__Reports reports;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct inbox inbox;
    struct store_status status;
    bool stopping;
};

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
    pthread_mutex_init(&store->lock, NULL);
    condition_init(&store->wake);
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

/* Waits for something new until `due_us`, and gives it to the writer. Returns the barriers. */
static unsigned take_inbox(struct store *store, int64_t due_us, bool *stopping)
{
    struct inbox *inbox = &store->inbox;
    pthread_mutex_lock(&store->lock);
    if (!inbox->seals.count && !inbox->work.count && !inbox->barriers && !store->stopping)
        condition_wait_until(&store->wake, &store->lock, due_us);
    for (size_t i = 0; i < inbox->seals.count; i++)
        vec_push(&store->writer.seals, inbox->seals.at[i]);
    for (size_t i = 0; i < inbox->work.count; i++)
        writer_add_work(&store->writer, inbox->work.at[i]);
    unsigned barriers = inbox->barriers;
    inbox->seals.count = inbox->work.count = inbox->barriers = 0;
    *stopping = store->stopping;
    pthread_mutex_unlock(&store->lock);
    return barriers;
}

static void publish_status(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->status = store->writer.status;
    pthread_mutex_unlock(&store->lock);
}

static void *run(void *argument)
{
    struct store *store = argument;
    struct writer *writer = &store->writer;
    writer_start(writer);
    for (int64_t due_us = 0;;) {
        bool stopping;
        unsigned barriers = take_inbox(store, due_us, &stopping);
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

static void unlock_and_wake(struct store *store)
{
    pthread_mutex_unlock(&store->lock);
    pthread_cond_signal(&store->wake);
}

void store_commit(struct store *store, struct seal *seal)
{
    pthread_mutex_lock(&store->lock);
    vec_push(&store->inbox.seals, seal);
    unlock_and_wake(store);
}

void store_barrier(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->inbox.barriers++;
    unlock_and_wake(store);
}

void store_work(struct store *store, struct work work)
{
    pthread_mutex_lock(&store->lock);
    vec_push(&store->inbox.work, work);
    unlock_and_wake(store);
}

void store_status(struct store *store, struct store_status *status)
{
    pthread_mutex_lock(&store->lock);
    *status = store->status;
    pthread_mutex_unlock(&store->lock);
}

void store_stop(struct store *store, void (*abandon)(struct seal *))
{
    pthread_mutex_lock(&store->lock);
    store->stopping = true;
    unlock_and_wake(store);
    pthread_join(store->thread, NULL);
    for (size_t i = 0; i < store->writer.seals.count; i++)
        abandon(store->writer.seals.at[i]);
    for (size_t i = 0; i < store->inbox.seals.count; i++)
        abandon(store->inbox.seals.at[i]);
    store->writer.seals.count = store->inbox.seals.count = 0;
}

void store_close(struct store *store)
{
    for (size_t i = 0; i < store->inbox.work.count; i++)
        work_free(&store->inbox.work.at[i]);
    vec_free(&store->inbox.work);
    vec_free(&store->inbox.seals);
    vec_free(&store->writer.seals);
    stores_close(&store->writer.stores);
    pthread_cond_destroy(&store->wake);
    pthread_mutex_destroy(&store->lock);
    free(store);
}
