/* The counters of a changing set of devices, and what each has gained since the last reading.
 *
 * A host's figure is made from its devices' gains, never from the sum of their counters. So a
 * device that comes, goes, is reset or wraps causes no jump: its gain is unknown for that one
 * reading. */
#pragma once

#include "daemon/base/alloc.h"
#include "proto/text.h"

#define DEVICE_MAX_COUNTERS 7

/* The same bytes pass through several devices, such as a bond and its ports. So only the devices of
 * the highest level that the host has are counted. */
enum device_level {
    DEVICE_UNKNOWN,
    DEVICE_IGNORED, /* it only passes on the work of others, or is memory */
    DEVICE_VIRTUAL,
    DEVICE_UPLINK, /* a container's link to the outside */
    DEVICE_HARDWARE,
};

struct device {
    uint64_t name_hash;
    enum device_level level;
    uint64_t counters[DEVICE_MAX_COUNTERS];
    double gains[DEVICE_MAX_COUNTERS]; /* NAN where the counter is new or has fallen */
};

/* A set that is all zero is empty. */
struct devices {
    VEC(struct device) now, before;
    size_t next; /* where in `before` the next device is likely to be */
    int64_t read_us;
    double seconds; /* between the last two readings */
};

/* Begins a reading. A device that it does not note is forgotten. */
void devices_begin(struct devices *devices, int64_t now_us);

/* The result is valid until the next call. */
struct device *devices_note(struct devices *devices, struct text name, const uint64_t *counters,
                            size_t count);

/* Returns the device as the last reading left it, or NULL. */
const struct device *devices_find_before(struct devices *devices, struct text name);

/* Returns the level of the devices that count. It is above DEVICE_IGNORED. */
enum device_level devices_counted_level(const struct devices *devices);

void devices_forget_levels(struct devices *devices);
void devices_free(struct devices *devices);
