#include "daemon/server/feeding.h"

#include "daemon/base/system.h"
#include "daemon/server/worker.h"

static void lock(struct feed_memory *memory)
{
    pthread_mutex_lock(&OWNER_OF(memory, struct feeding, memory)->lock);
}

static void unlock(struct feed_memory *memory)
{
    pthread_mutex_unlock(&OWNER_OF(memory, struct feeding, memory)->lock);
}

bool feeding_open(struct feeding *feeding, struct store *store, struct error *error)
{
    pthread_mutex_init(&feeding->lock, NULL);
    feeding->memory.lock = lock;
    feeding->memory.unlock = unlock;
    totals_init(&feeding->memory.totals, (double)clock_unix_us() / 1e6);
    random_fill(feed_secret, sizeof feed_secret);
    return store_open_feed(store, &feeding->memory, error);
}

void feeding_describe(struct feeding *feeding, Welford__Status *status)
{
    lock(&feeding->memory);
    status->baselines = feeding->memory.baselines;
    status->repeated_points = feeding->memory.repeated;
    unlock(&feeding->memory);
}

bool commit_wait_is_over(struct commit_wait *wait, const struct service *service)
{
    for (; wait->worker < service->config->threads; wait->worker++, wait->seals = 0) {
        const struct worker *worker = service->workers[wait->worker];
        uint64_t needed = worker->seals_needed; /* it falls if a feed has added nothing */
        if (wait->seals == 0 || needed < wait->seals)
            wait->seals = needed;
        if (worker->seals_committed < wait->seals)
            return false;
    }
    return true;
}
