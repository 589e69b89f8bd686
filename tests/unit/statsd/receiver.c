#include "tests/unit/statsd/receiver.h"

#include <assert.h>

#include "daemon/ingest/session.h"

static void lend_gauges(struct statsd *statsd)
{
    statsd_add_gauges(statsd, &((struct receiver *)statsd)->gauges);
}

static void refused(struct statsd *statsd, struct text line, const struct error *error)
{
    assert(line.size > 0 && !memchr(line.data, '\n', line.size));
    assert(!text_fault(text_of(error->text)));
    ((struct receiver *)statsd)->bad_lines++;
    ((struct receiver *)statsd)->latest = *error;
}

struct receiver *receiver_new(size_t max_series)
{
    static const struct statsd_hooks hooks = {lend_gauges, refused};
    struct receiver *receiver = must_zalloc(sizeof *receiver);
    receiver->snapshot.max_series = max_series;
    receiver->intake.snapshot = &receiver->snapshot;
    receiver->statsd.intake = &receiver->intake;
    receiver->statsd.hooks = &hooks;
    statsd_gauges_init(&receiver->gauges);
    return receiver;
}

void receiver_read(struct receiver *receiver, struct text bytes)
{
    static const char misleading[STATSD_PADDING] = "7.5|ms\nt:1|ms\n";
    while (bytes.size > 0 && receiver->spoken == SPOKEN_STATSD) {
        /* No larger than it must be, so that AddressSanitizer sees a read past the padding. */
        size_t size = size_min(receiver->stream.kept.count + bytes.size + STATSD_PADDING,
                               STATSD_SCRATCH_BYTES);
        char *scratch = must_alloc(size);
        char *space = statsd_stream_space(&receiver->stream, scratch, &size);
        size = size_min(size, bytes.size);
        memcpy(space, bytes.data, size);
        memcpy(space + size, misleading, sizeof misleading);
        receiver->spoken =
            statsd_stream_filled(&receiver->stream, &receiver->statsd, scratch, size);
        bytes = (struct text){bytes.data + size, bytes.size - size};
        free(scratch);
    }
}

void receiver_close(struct receiver *receiver)
{
    statsd_stream_end(&receiver->stream, &receiver->statsd);
}

void receiver_seal(struct receiver *receiver)
{
    if (receiver->seal)
        seal_free(receiver->seal);
    receiver->seal = intake_seal(&receiver->intake);
    intake_set_snapshot(&receiver->intake, &receiver->snapshot, receiver->intake.sequence);
}

static struct text bits_of(const struct moments *moments)
{
    return (struct text){(const char *)moments, sizeof *moments};
}

static bool has_series(const struct seal *seal, struct text key, const struct moments *moments)
{
    struct changes_cursor cursor = {.changes = &seal->changes};
    struct text other;
    for (const struct moments *found; (found = changes_next(&cursor, &other));)
        if (text_equal(other, key))
            return text_equal(bits_of(found), bits_of(moments));
    return false;
}

static uint64_t count_refused(const struct receiver *receiver, unsigned reason)
{
    return receiver->intake.refusals ? receiver->intake.refusals->reasons[reason].count : 0;
}

bool receivers_agree(struct receiver *a, struct receiver *b)
{
    receiver_seal(a);
    receiver_seal(b);
    bool same = a->spoken == b->spoken && a->seal->changes.count == b->seal->changes.count;
    for (unsigned reason = 0; reason < REASON_COUNT; reason++)
        same &= count_refused(a, reason) == count_refused(b, reason);
    struct changes_cursor cursor = {.changes = &a->seal->changes};
    struct text key;
    for (const struct moments *moments; (moments = changes_next(&cursor, &key));)
        same &= has_series(b->seal, key, moments);
    return same;
}

void receiver_free(struct receiver *receiver)
{
    receiver_close(receiver);
    statsd_free(&receiver->statsd);
    receiver_seal(receiver);
    assert(receiver->intake.index.count == 0 && receiver->statsd.cache.bytes == 0);
    seal_free(receiver->seal);
    intake_free(&receiver->intake);
    statsd_gauges_free(&receiver->gauges);
    free(receiver);
}
