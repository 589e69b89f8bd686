#include "tests/unit/statsd/receiver.h"

#include <assert.h>

static void lend_gauges(struct statsd *statsd)
{
    statsd_add_gauges(statsd, ((struct receiver *)statsd)->shared_gauges);
}

static void refused(struct statsd *statsd, struct text line, const struct error *error)
{
    assert(line.size > 0 && !memchr(line.data, '\n', line.size));
    assert(!text_fault(text_of(error->text)));
    ((struct receiver *)statsd)->bad_lines++;
    ((struct receiver *)statsd)->latest = *error;
}

const struct statsd_scanner *const *receiver_scanners(void)
{
    static const char *const folds[] = {"avx512", "avx2", "portable"};
    static const struct statsd_scanner *scanners[LENGTH(folds) + 1];
    for (size_t i = 0, count = 0; i < LENGTH(folds); i++) {
        const struct fold *fold = fold_choose(folds[i]);
        if (fold && strcmp(statsd_scanner_choose(fold)->name, fold->name) == 0)
            scanners[count++] = statsd_scanner_choose(fold);
    }
    return scanners;
}

static void find_one_line(struct statsd_group *group, struct text text,
                          const struct statsd_secret *secret, const struct statsd_cache *cache,
                          const struct intake *intake)
{
    (void)secret, (void)cache, (void)intake;
    const char *newline = memchr(text.data, '\n', text.size);
    group->text = text.data;
    group->count = 1;
    group->starts[0] = group->sizes[0] = group->hashes[0] = 0;
    group->starts[1] = (uint32_t)(newline ? (size_t)(newline - text.data) : text.size) + 1;
    group->known[0] = NULL;
    group->plain_slots[0] = NO_ID;
}

const struct statsd_scanner receiver_no_scanner = {"none", find_one_line, NULL};

struct receiver *receiver_new(size_t max_series)
{
    static const struct statsd_hooks hooks = {lend_gauges, refused};
    struct receiver *receiver = must_zalloc(sizeof *receiver);
    receiver->snapshot.max_series = max_series;
    receiver->intake.fold = fold_choose("auto");
    receiver->intake.snapshot = &receiver->snapshot;
    statsd_init(&receiver->statsd, &receiver->intake, *receiver_scanners(), &hooks);
    statsd_gauges_init(receiver->shared_gauges = &receiver->gauges);
    return receiver;
}

void receiver_read(struct receiver *receiver, struct text bytes)
{
    static const char misleading[STATSD_PADDING] = "7.5|ms\nt:1|ms\n";
    while (bytes.size > 0 && receiver->spoken == SPOKEN_LINES) {
        /* No larger than it must be, so that AddressSanitizer sees a read past the padding. */
        size_t size = size_min(receiver->stream.unfinished.count + bytes.size + STATSD_PADDING,
                               LINE_SCRATCH_BYTES);
        char *scratch = must_alloc(size);
        char *space = line_stream_space(&receiver->stream, scratch, &size);
        size = size_min(size, bytes.size);
        memcpy(space, bytes.data, size);
        memcpy(space + size, misleading, sizeof misleading);
        receiver->spoken = line_stream_filled(&receiver->stream, &statsd_line_hooks,
                                              &receiver->statsd, scratch, size);
        bytes = (struct text){bytes.data + size, bytes.size - size};
        free(scratch);
    }
}

void receiver_close(struct receiver *receiver)
{
    line_stream_end(&receiver->stream, &statsd_line_hooks, &receiver->statsd);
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

static bool has_series(const struct seal *seal, struct text key, const struct moments *moments,
                       struct text sketch)
{
    struct changes_cursor cursor = {.changes = &seal->changes};
    struct text other;
    for (const struct moments *found; (found = changes_next(&cursor, &other));)
        if (text_equal(other, key))
            return text_equal(bits_of(found), bits_of(moments)) &&
                   text_equal(cursor.sketch, sketch);
    return false;
}

static uint64_t count_refused(const struct receiver *receiver, unsigned reason)
{
    return receiver->intake.refusals ? receiver->intake.refusals->reasons[reason].count : 0;
}

bool receivers_agreed(const struct receiver *a, const struct receiver *b)
{
    bool same = a->spoken == b->spoken && a->seal->changes.count == b->seal->changes.count;
    for (unsigned reason = 0; reason < REASON_COUNT; reason++)
        same &= count_refused(a, reason) == count_refused(b, reason);
    struct changes_cursor cursor = {.changes = &a->seal->changes};
    struct text key;
    for (const struct moments *moments; (moments = changes_next(&cursor, &key));)
        same &= has_series(b->seal, key, moments, cursor.sketch);
    return same;
}

bool receivers_agree(struct receiver *a, struct receiver *b)
{
    receiver_seal(a);
    receiver_seal(b);
    return receivers_agreed(a, b);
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
