#include "client/lib/invalid.h"

#include <stdlib.h>

#include "client/lib/push.h"
#include "proto/sample.h"

#define SUFFIX ".invalid"
#define TYPE_TAG "metric_type"

/* A name at the limit loses its last characters to the suffix. */
static struct text counter_name(struct text name, char out[NAME_MAX_BYTES + 1])
{
    size_t size = name.size;
    if (size > NAME_MAX_BYTES - strlen(SUFFIX)) {
        size = NAME_MAX_BYTES - strlen(SUFFIX);
        while ((name.data[size] & 0xc0) == 0x80) /* inside a character */
            size--;
    }
    memcpy(mempcpy(out, name.data, size), SUFFIX, sizeof SUFFIX);
    return text_of(out);
}

/* Tags that do not fit are left off from the end. metric_type is the first to go, since the others
 * say where the value came from. */
static void counter_key(struct text source, struct key_buffer *key)
{
    char name_bytes[NAME_MAX_BYTES + 1];
    struct text name = counter_name(key_name(source), name_bytes);
    struct tag tags[KEY_MAX_TAGS + 1], sorted[KEY_MAX_TAGS + 1];
    size_t count = 0;
    for (size_t i = 0, all = key_tags(source, tags); i < all; i++)
        if (!text_equal(tags[i].key, text_of(TYPE_TAG)))
            tags[count++] = tags[i];
    tags[count++] = (struct tag){text_of(TYPE_TAG), text_of("counter")};
    struct error ignored;
    while (!key_build(key, name, memcpy(sorted, tags, count * sizeof *tags), count, &ignored))
        count--;
}

static bool add(welford *handle, struct text key, uint64_t count)
{
    struct invalid *invalid = &handle->invalid;
    if (!invalid->reports)
        invalid->reports = malloc(sizeof *invalid->reports);
    if (invalid->size == INVALID_MAX_COUNTERS)
        handle_seal(handle);
    struct reports *reports = invalid->reports;
    welford_series counter;
    if (!reports || registry_open(&handle->registry, key, handle->window.settled,
                                  handle_max_released_bytes(handle), &counter) != WELFORD_OK)
        return false;

    uint16_t *at = &handle->registry.slots[series_id(counter)].report;
    bool listed = *at < invalid->size && reports->counters[*at] == counter;
    if (listed || invalid->size == INVALID_MAX_COUNTERS) {
        registry_release(&handle->registry, counter);
        if (!listed)
            return false;
    } else {
        *at = (uint16_t)invalid->size++;
        reports->counters[*at] = counter;
        reports->counts[*at] = 0;
    }
    reports->counts[*at] += (double)count;
    invalid->values += count;
    return true;
}

void invalid_report(welford *handle, welford_series series, uint64_t count)
{
    if (count == 0)
        return;
    struct key_buffer key;
    counter_key(registry_key(&handle->registry, series_id(series)), &key);
    handle->tally.invalid += count;
    if (!add(handle, key_text(&key), count))
        handle->tally.invalid_in_doubt += count;
}

void invalid_report_grid(welford *handle, const struct grid *grid)
{
    for (size_t column = 0; column < grid->columns; column++) {
        uint64_t count = 0;
        for (size_t row = 0; row < grid->rows; row++)
            count += !value_is_valid(grid_at(grid, row, column));
        invalid_report(handle, grid->series[column], count);
    }
}

void invalid_seal(welford *handle)
{
    struct invalid *invalid = &handle->invalid;
    struct reports *reports = invalid->reports;
    buffer_stage_many(&handle->buffer, reports->counters, reports->counts, invalid->size);
    buffer_seal_reports(&handle->buffer, invalid->values);
    while (invalid->size > 0)
        registry_release(&handle->registry, reports->counters[--invalid->size]);
    invalid->values = 0;
}
