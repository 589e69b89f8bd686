/* A handle's series: their keys, their ids, and which of them are not yet defined on the
 * connection.
 *
 * A series' id on the wire is its slot here, on every connection, so that a batch can be sent again
 * as it is. A released slot keeps its key until another series needs the slot, and is given away
 * only when no unsettled batch uses it. Pure. */
#pragma once

#include "client/lib/welford.h"
#include "proto/frame.h"
#include "proto/key.h"

#define NO_ID UINT32_MAX

/* The fields of a series that a push touches. They are kept apart from the other fields, so that
 * many slots fit in the cache. */
struct slot {
    welford_series series; /* the id, and a generation that exposes use after release */
    uint32_t staged;       /* its samples in the buffer's columns */
    uint32_t cursor;       /* where its next value goes while the buffer groups samples */
    uint16_t report;       /* where it last stood in the list of invalid values' counters */
    bool is_listed;        /* it is among the buffer's column_ids */
    uint64_t last_serial;  /* of the last batch that uses it */
};

struct registry {
    struct slot *slots;
    struct entry *entries;
    uint32_t *buckets;
    uint32_t count, capacity;
    uint32_t oldest, newest; /* the ends of the list of released slots */
    size_t released_bytes;
    uint32_t defined;  /* the connection knows the ids below it, */
    uint32_t replaced; /* except the list that starts here */
};

#define REGISTRY_EMPTY ((struct registry){.oldest = NO_ID, .newest = NO_ID, .replaced = NO_ID})

static inline uint32_t series_id(welford_series series)
{
    return series & (CONNECTION_MAX_IDS - 1);
}

static inline bool registry_has(const struct registry *registry, welford_series series)
{
    uint32_t id = series_id(series);
    return id < registry->count && registry->slots[id].series == series;
}

/* Batches up to the serial `settled` will not be sent again. Returns WELFORD_FULL if every id is
 * open, or if released series that later batches use hold more than `max_released_bytes`. */
welford_status registry_open(struct registry *registry, struct text key, uint64_t settled,
                             size_t max_released_bytes, welford_series *series);
void registry_release(struct registry *registry, welford_series series);

static inline bool registry_is_exhausted(const struct registry *registry)
{
    return registry->count == CONNECTION_MAX_IDS && registry->oldest == NO_ID;
}

struct text registry_key(const struct registry *registry, uint32_t id);

/* Returns the next id to define on the connection, and marks it as defined. Returns NO_ID if all
 * are defined. */
uint32_t registry_take_undefined(struct registry *registry);

/* Marks every id as undefined, because a new connection knows none of them. */
void registry_undefine_all(struct registry *registry);

void registry_free(struct registry *registry);
