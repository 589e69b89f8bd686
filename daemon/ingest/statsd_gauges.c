#include "daemon/ingest/statsd_gauges.h"

#include "daemon/base/alloc.h"

/* Its struct key follows it in memory. */
struct reading {
    double value;
    TAILQ_ENTRY(reading) link;
};

void statsd_gauges_init(struct statsd_gauges *gauges)
{
    gauges->index = (struct index){0};
    TAILQ_INIT(&gauges->by_age);
}

double *statsd_gauges_find(struct statsd_gauges *gauges, struct text key)
{
    const struct index_entry *found = index_find_entry(&gauges->index, key, index_hash(key));
    if (!found)
        return NULL;
    struct reading *reading = (struct reading *)(void *)found->key - 1;
    TAILQ_REMOVE(&gauges->by_age, reading, link);
    TAILQ_INSERT_TAIL(&gauges->by_age, reading, link);
    return &reading->value;
}

void statsd_gauges_add(struct statsd_gauges *gauges, struct text key, double value,
                       size_t max_count)
{
    struct reading *reading = must_alloc(sizeof *reading + key_bytes(key));
    reading->value = value;
    index_insert(&gauges->index, key_place(reading + 1, key, 0), index_hash(key));
    TAILQ_INSERT_TAIL(&gauges->by_age, reading, link);
    if (gauges->index.count <= max_count)
        return;
    struct reading *oldest = TAILQ_FIRST(&gauges->by_age);
    TAILQ_REMOVE(&gauges->by_age, oldest, link);
    index_remove(&gauges->index, (const struct key *)(const void *)(oldest + 1));
    free(oldest);
}

void statsd_gauges_free(struct statsd_gauges *gauges)
{
    for (struct reading *reading = TAILQ_FIRST(&gauges->by_age), *next; reading; reading = next) {
        next = TAILQ_NEXT(reading, link);
        free(reading);
    }
    index_free(&gauges->index);
}
