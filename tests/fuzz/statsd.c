/* Feeds the input to two StatsD receivers, which must end with the same bits. One gets it whole.
 * The other gets it in small pieces, and forgets its spellings after each, so that it takes nearly
 * every line through the whole grammar. */
#include <assert.h>

#include "tests/unit/statsd/receiver.h"

#define MAX_SERIES 100000

/* The one thing that may depend on where a read ends is a gauge's "0", then "-N". */
static bool may_set_a_negative_gauge(struct text input)
{
    return memmem(input.data, input.size, ":-", 2) && memmem(input.data, input.size, "|g", 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    struct receiver *whole = receiver_new(MAX_SERIES), *pieces = receiver_new(MAX_SERIES);
    whole->statsd.absolute_gauges = pieces->statsd.absolute_gauges = size % 2;
    receiver_read(whole, input);
    for (size_t at = 0, step; at < size; at += step) {
        step = size_min(1 + data[at] % 16 + size / 256, size - at);
        receiver_read(pieces, (struct text){input.data + at, step});
        statsd_cache_free(&pieces->statsd.cache, &pieces->intake);
    }
    receiver_close(whole);
    receiver_close(pieces);
    assert(receivers_agree(whole, pieces) ||
           (!whole->statsd.absolute_gauges && may_set_a_negative_gauge(input)));
    struct changes_cursor cursor = {.changes = &whole->seal->changes};
    for (const struct moments *got; (got = changes_next(&cursor, &(struct text){0}));)
        assert(isfinite(got->m2.hi));
    receiver_free(whole);
    receiver_free(pieces);

    /* A cluster that soon has no room, and spellings that age. */
    struct receiver *crowded = receiver_new(2);
    for (size_t turn = 0; turn < 2; turn++) {
        receiver_read(crowded, input);
        receiver_seal(crowded);
        for (size_t i = 0; i < size % (3 * STATSD_CACHE_SWEEPS_A_LAP); i++)
            statsd_cache_sweep(&crowded->statsd.cache, &crowded->intake);
    }
    receiver_free(crowded);
    return 0;
}
