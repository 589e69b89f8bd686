#include "daemon/store/store.h"

#include "daemon/base/system.h"

#define ALIVE_US 400000

struct inbox {
    VEC(struct seal *) seals;
    VEC(struct work) work;
    unsigned barriers;
};

struct store {
    struct store_hooks hooks;
    Piece__Report report, *report_list[1];
    Piece__Reports reports;
    pthread_t thread;
    uint64_t last;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct inbox inbox;
    struct store_status status;
    bool stopping;
};

bool store_open(struct store **opened, const struct store_setup *setup, struct error *error)
{
    if (setup->state_dir)
        return error_set(error, REASON(FAILED), "this build cannot use --state-dir");
    struct store *store = *opened = must_zalloc(sizeof *store);
    pthread_mutex_init(&store->lock, NULL);
    condition_init(&store->wake);
    piece__report__init(&store->report);
    store->report.node = must_copy_string(setup->node);
    store->report.host = must_copy_string(setup->host);
    store->report.store = store->status.id = random_id();
    store->report_list[0] = &store->report;
    piece__reports__init(&store->reports);
    store->reports.n_reports = 1;
    store->reports.reports = store->report_list;
    return true;
}

const Piece__Reports *store_reports(const struct store *store)
{
    return &store->reports;
}

bool store_read_streams(struct store *store, void (*each)(void *, const struct stream_mark *),
                        void *context, struct error *error)
{
    (void)store, (void)each, (void)context, (void)error;
    return true;
}

static void *run(void *argument)
{
    struct store *store = argument;
    const struct store_hooks *hooks = &store->hooks;
    for (bool stopping = false; !stopping;) {
        pthread_mutex_lock(&store->lock);
        struct inbox *inbox = &store->inbox;
        if (!inbox->seals.count && !inbox->work.count && !inbox->barriers && !store->stopping)
            condition_wait_until(&store->wake, &store->lock, clock_monotonic_us() + ALIVE_US);
        struct inbox taken = *inbox;
        *inbox = (struct inbox){0};
        store->status.commits += taken.seals.count > 0;
        stopping = store->stopping;
        pthread_mutex_unlock(&store->lock);

        hooks->alive(hooks->context);
        for (size_t i = 0; i < taken.seals.count; i++) {
            struct seal *seal = taken.seals.at[i];
            hooks->committed(hooks->context, seal, seal->moments.count ? ++store->last : 0);
        }
        for (; taken.barriers > 0; taken.barriers--)
            hooks->barrier_passed(hooks->context);
        for (size_t i = 0; i < taken.work.count; i++) {
            if (taken.work.at[i].kind != WORK_TRIM)
                hooks->stored(hooks->context);
            work_free(&taken.work.at[i]);
        }
        vec_free(&taken.seals);
        vec_free(&taken.work);
    }
    return NULL;
}

void store_start(struct store *store, const struct store_hooks *hooks)
{
    store->hooks = *hooks;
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
    for (size_t i = 0; i < store->inbox.seals.count; i++)
        abandon(store->inbox.seals.at[i]);
    store->inbox.seals.count = 0;
}

void store_close(struct store *store)
{
    for (size_t i = 0; i < store->inbox.work.count; i++)
        work_free(&store->inbox.work.at[i]);
    vec_free(&store->inbox.work);
    vec_free(&store->inbox.seals);
    free(store->report.node);
    free(store->report.host);
    pthread_cond_destroy(&store->wake);
    pthread_mutex_destroy(&store->lock);
    free(store);
}
