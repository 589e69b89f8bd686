#include "daemon/host/parser/devices.h"

#include <assert.h>
#include <math.h>

#include "daemon/series/index.h"

void devices_begin(struct devices *devices, int64_t now_us)
{
    devices->before.count = 0;
    if (devices->now.count > 0)
        vec_append(&devices->before, devices->now.at, devices->now.count);
    devices->now.count = devices->next = 0;
    devices->seconds = (double)int64_max(now_us - devices->read_us, 1) / 1e6;
    devices->read_us = now_us;
}

/* The kernel keeps its order, so the search mostly ends at its first step. */
const struct device *devices_find_before(struct devices *devices, struct text name)
{
    uint64_t name_hash = XXH3_64bits(name.data, name.size);
    for (size_t step = 0; step < devices->before.count; step++) {
        size_t place = (devices->next + step) % devices->before.count;
        if (devices->before.at[place].name_hash == name_hash) {
            devices->next = place + 1;
            return &devices->before.at[place];
        }
    }
    return NULL;
}

struct device *devices_note(struct devices *devices, struct text name, const uint64_t *counters,
                            size_t count)
{
    assert(count <= DEVICE_MAX_COUNTERS);
    struct device device = {.name_hash = XXH3_64bits(name.data, name.size)};
    const struct device *before = devices_find_before(devices, name);
    device.level = before ? before->level : DEVICE_UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        bool is_known = before && counters[i] >= before->counters[i];
        device.counters[i] = counters[i];
        device.gains[i] = is_known ? (double)(counters[i] - before->counters[i]) : NAN;
    }
    vec_push(&devices->now, device);
    return &devices->now.at[devices->now.count - 1];
}

enum device_level devices_counted_level(const struct devices *devices)
{
    enum device_level level = DEVICE_VIRTUAL;
    for (size_t i = 0; i < devices->now.count; i++)
        level = devices->now.at[i].level > level ? devices->now.at[i].level : level;
    return level;
}

void devices_forget_levels(struct devices *devices)
{
    for (size_t i = 0; i < devices->now.count; i++)
        devices->now.at[i].level = DEVICE_UNKNOWN;
}

void devices_free(struct devices *devices)
{
    vec_free(&devices->now);
    vec_free(&devices->before);
}
