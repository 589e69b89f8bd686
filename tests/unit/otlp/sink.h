/* Takes OTLP requests with no socket, as http/push.c would, for the tests and the fuzzers. */
#pragma once

#include <assert.h>

#include "daemon/otlp/parser/reader.h"

#define SINK_BEGAN_SECONDS 1000
#define SINK_NOW_SECONDS 2000

struct sink {
    struct snapshot snapshot;
    struct intake intake;
    struct feed_memory memory;
    struct feed feed;
    struct delta taken; /* all that was sealed */
    struct error warning;
    size_t slices, most_records; /* of the last request; the second in one slice */
};

static inline struct sink *sink_new(size_t max_series)
{
    struct sink *sink = must_zalloc(sizeof *sink);
    sink->snapshot.max_series = max_series;
    sink->intake.fold = fold_choose("auto");
    sink->intake.snapshot = &sink->snapshot;
    sink->feed = (struct feed){&sink->intake, .memory = &sink->memory};
    totals_init(&sink->memory.totals, SINK_BEGAN_SECONDS);
    intake_set_time(&sink->intake, SINK_NOW_SECONDS * INT64_C(1000000));
    return sink;
}

static inline void sink_seal(struct sink *sink)
{
    struct seal *seal = intake_seal(&sink->intake);
    struct changes_cursor cursor = {.changes = &seal->changes};
    for (struct piece *piece; (piece = changes_pack(&cursor)); piece_release(piece)) {
        Piece__Part *part = piece_unpack(piece);
        delta_add(&sink->taken, part, &(struct index){0});
        message_free(part);
    }
    seal_free(seal);
    intake_set_snapshot(&sink->intake, &sink->snapshot, sink->intake.sequence);
}

/* Once it is past byte `break_at`, a new reader takes over, as for a retry with an
 * Idempotency-Key. */
static inline void sink_post(struct sink *sink, const struct otlp_form *form, struct text text,
                             size_t slice_bytes, size_t break_at)
{
    /* A copy, so that AddressSanitizer sees a read past the end. */
    char *copy = must_alloc(size_max(text.size, 1));
    struct text body = {memcpy(copy, text.data, text.size), text.size};
    struct otlp_reader *reader = must_zalloc(sizeof *reader);
    reader->form = form;
    feed_begin(&sink->feed, "127.0.0.1:1", sink->feed.delivery + 1);
    sink->slices = sink->most_records = 0;
    size_t fed = 0;
    do {
        if (fed > break_at) {
            otlp_reader_free(reader);
            *reader = (struct otlp_reader){.form = form};
            break_at = SIZE_MAX;
        }
        struct text slice = otlp_reader_slice(reader, body, fed, slice_bytes);
        assert(slice.data == body.data + fed && slice.size <= body.size - fed);
        sink->slices++;
        sink->most_records = size_max(sink->most_records, reader->records.count);
        otlp_reader_decode(reader, &sink->feed);
        fed += slice.size;
    } while (fed < body.size);
    sink->warning = reader->points.warning;
    otlp_reader_free(reader);
    free(reader);
    free(copy);
    sink_seal(sink);
}

static inline uint64_t sink_accepted(const struct sink *sink)
{
    return intake_counts_total(sink->intake.counts) + sink->feed.without_sample;
}

static inline uint64_t sink_refused(const struct sink *sink)
{
    return tally_total(sink->intake.refusals);
}

static inline const struct moments *sink_moments(const struct sink *sink, size_t place)
{
    return chunks_moments(&sink->taken.by_key.chunks, place);
}

/* Whether both have the same series with the same bits, and as many refusals. */
static inline bool sinks_agree(const struct sink *a, const struct sink *b)
{
    bool same = a->taken.keys.count == b->taken.keys.count && sink_refused(a) == sink_refused(b) &&
                sink_accepted(a) == sink_accepted(b);
    for (size_t i = 0; same && i < a->taken.keys.count; i++)
        same =
            text_equal(key_view(a->taken.keys.at[i]), key_view(b->taken.keys.at[i])) &&
            text_equal((struct text){(const char *)sink_moments(a, i), sizeof(struct moments)},
                       (struct text){(const char *)sink_moments(b, i), sizeof(struct moments)}) &&
            text_equal(delta_sketch(&a->taken.by_key, i), delta_sketch(&b->taken.by_key, i));
    return same;
}

/* Asserts that no slot stays held. */
static inline void sink_free(struct sink *sink)
{
    sink_seal(sink);
    assert(sink->intake.index.count == 0);
    delta_free(&sink->taken);
    feed_free(&sink->feed);
    feed_memory_free(&sink->memory);
    intake_free(&sink->intake);
    free(sink);
}
