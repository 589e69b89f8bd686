#include "daemon/series/spans.h"

static int by_start(const void *a, const void *b)
{
    const struct time_span *first = a, *second = b;
    return (first->from_ms > second->from_ms) - (first->from_ms < second->from_ms);
}

void spans_join(struct spans *spans, bool joins_neighbours)
{
    if (spans->count == 0)
        return;
    qsort(spans->at, spans->count, sizeof *spans->at, by_start);
    struct time_span *last = spans->at;
    for (size_t i = 1; i < spans->count; i++) {
        if (spans->at[i].from_ms < last->to_ms ||
            (joins_neighbours && spans->at[i].from_ms == last->to_ms))
            *last = span_union(*last, spans->at[i]);
        else
            *++last = spans->at[i];
    }
    spans->count = (size_t)(last + 1 - spans->at);
}

size_t spans_find(const struct spans *spans, int64_t time_ms)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->at[middle].to_ms <= time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t spans_keep_within(struct spans *spans, struct time_span limit)
{
    spans_join(spans, true);
    int64_t length_ms = 0;
    size_t count = 0;
    for (size_t i = 0; i < spans->count; i++) {
        struct time_span span = span_intersection(spans->at[i], limit);
        if (span.from_ms < span.to_ms) {
            spans->at[count++] = span;
            length_ms += span.to_ms - span.from_ms;
        }
    }
    spans->count = count;
    return length_ms;
}
