/* Feeds the input whole to a receiver with each scanner, and in small pieces to one that takes
 * every line through the whole grammar. All must end with the same bits. */
#include <assert.h>

#include "tests/unit/statsd/receiver.h"

#define MAX_SERIES 100000

/* The one thing that may depend on where a read ends is a gauge's "0", then "-N". */
static bool may_set_a_negative_gauge(struct text input)
{
    return memmem(input.data, input.size, ":-", 2) && memmem(input.data, input.size, "|g", 2);
}

static struct receiver *take(const struct statsd_scanner *scanner, struct text input)
{
    struct receiver *receiver = receiver_new(MAX_SERIES);
    receiver->statsd.scanner = scanner;
    receiver->snapshot.history.grid.tiers = (struct tiers){2, {2, 3}, {1000, 10000}};
    intake_set_time(&receiver->intake, 60000000); /* so that short timestamps meet every tier */
    receiver->statsd.gauge_signs = (enum gauge_signs)(input.size % 3);
    for (size_t at = 0, step = input.size; at < input.size; at += step) {
        if (scanner == &receiver_no_scanner)
            step = size_min(1 + (uint8_t)input.data[at] % 16 + input.size / 256, input.size - at);
        receiver_read(receiver, (struct text){input.data + at, step});
    }
    receiver_close(receiver);
    receiver_seal(receiver);
    return receiver;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    struct receiver *pieces = take(&receiver_no_scanner, input);
    for (const struct statsd_scanner *const *scanner = receiver_scanners(); *scanner; scanner++) {
        struct receiver *whole = take(*scanner, input);
        assert(
            receivers_agreed(whole, pieces) ||
            (whole->statsd.gauge_signs != GAUGE_SIGNS_ABSOLUTE && may_set_a_negative_gauge(input)));
        struct changes_cursor cursor = {.changes = &whole->seal->changes};
        for (const struct moments *got; (got = changes_next(&cursor, &(struct text){0}));)
            assert(isfinite(got->m2.hi));
        receiver_free(whole);
    }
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
