/* Feeds the input to a receiver that takes every line through the whole grammar, to one with each
 * scanner, and to one in small pieces. All must end with the same bits. */
#include <assert.h>

#include "tests/unit/statsd/receiver.h"

#define MAX_SERIES 100000

/* The one thing that may depend on where a read ends is a gauge's "0", then "-N". */
static bool may_set_a_negative_gauge(struct text input)
{
    return memmem(input.data, input.size, ":-", 2) && memmem(input.data, input.size, "|g", 2);
}

static void feed(struct receiver *receiver, struct text input, bool in_pieces)
{
    for (size_t at = 0, step = input.size; at < input.size; at += step) {
        if (in_pieces)
            step = size_min(1 + (uint8_t)input.data[at] % 16 + input.size / 256, input.size - at);
        receiver_read(receiver, (struct text){input.data + at, step});
    }
    receiver_close(receiver);
}

static struct receiver *take(const struct statsd_scanner *scanner, struct text input,
                             bool in_pieces)
{
    struct receiver *receiver = receiver_new(MAX_SERIES);
    receiver->statsd.scanner = scanner;
    receiver->snapshot.history.grid.tiers = (struct tiers){2, {2, 3}, {1000, 10000}};
    intake_set_time(&receiver->intake, 60000000); /* so that short timestamps meet every tier */
    receiver->statsd.gauge_signs = (enum gauge_signs)(input.size % 3);
    feed(receiver, input, in_pieces);
    feed(receiver, input, in_pieces); /* now that its spellings are known */
    receiver_seal(receiver);
    return receiver;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    struct receiver *whole = take(&receiver_no_scanner, input, false);
    struct changes_cursor cursor = {.changes = &whole->seal->changes};
    for (const struct moments *got; (got = changes_next(&cursor, &(struct text){0}));)
        assert(isfinite(got->m2.hi));
    for (const struct statsd_scanner *const *scanner = receiver_scanners(); *scanner; scanner++) {
        struct receiver *scanned = take(*scanner, input, false);
        assert(receivers_agreed(whole, scanned));
        receiver_free(scanned);
    }
    struct receiver *pieces = take(&receiver_no_scanner, input, true);
    assert(receivers_agreed(whole, pieces) ||
           (whole->statsd.gauge_signs != GAUGE_SIGNS_ABSOLUTE && may_set_a_negative_gauge(input)));
    receiver_free(pieces);
    receiver_free(whole);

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
