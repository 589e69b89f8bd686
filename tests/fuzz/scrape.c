/* Reads the input as an exporter's text, whole and in pieces, which must give the same points. The
 * points then go to a feed as two scrapes. */
#include <assert.h>

#include "daemon/scrape/parser/adding.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool read_in(struct points *points, struct text text, size_t piece, struct error *error)
{
    for (size_t at = 0; at < text.size; at += piece)
        if (!points_read(points, (struct text){text.data + at, size_min(piece, text.size - at)},
                         error))
            return false;
    return points_finish(points, text.size % 4 > 0, error);
}

static bool is_same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static void assert_same(const struct points *a, const struct points *b)
{
    assert(a->list.count == b->list.count);
    assert(tally_total(a->refusals) == tally_total(b->refusals));
    for (size_t i = 0; i < a->list.count; i++) {
        const struct point *x = &a->list.at[i], *y = &b->list.at[i];
        assert(text_equal(key_view(x->id), key_view(y->id)) && x->kind == y->kind);
        assert(is_same(x->value, y->value) && is_same(x->count, y->count));
        struct text node;
        assert(key_find_tag(point_key(x), "node", &node) && text_equal(node, a->rules->node));
        assert(!pattern_matches(a->rules->filter.skip, key_name(point_key(x))));
    }
}

static void add_twice(const struct points *points)
{
    struct snapshot snapshot = {.max_series = 100};
    struct intake intake = {.fold = fold_choose("auto"), .snapshot = &snapshot};
    struct feed_memory memory = {0};
    struct feed feed = {.intake = &intake, .memory = &memory};
    totals_init(&memory.totals, 0);
    for (uint64_t delivery = 1; delivery <= 2; delivery++) {
        feed_begin(&feed, "exporter", delivery);
        for (size_t added = points_add(points, 0, &feed); added < points->list.count;)
            added = points_add(points, added, &feed);
    }
    for (reason_t reason = 0; intake.refusals && reason < REASON_COUNT; reason++)
        assert(intake.refusals->reasons[reason].count == 0 ||
               !text_fault(text_of(intake.refusals->reasons[reason].message)));
    seal_free(intake_seal(&intake));
    intake_free(&intake);
    feed_free(&feed);
    feed_memory_free(&memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text parts[] = {text_of(""), text_of("_bucket")}, text = {(const char *)data, size};
    const struct pattern skip = {parts, LENGTH(parts)};
    const struct point_rules rules = {{NULL, &skip, 0, 1}, text_of("n"), text_of("9100")};
    struct points whole = {.rules = &rules}, pieces = {.rules = &rules};
    struct error error, other;
    bool is_good = read_in(&whole, text, size, &error);
    assert(is_good == read_in(&pieces, text, 1 + size % 13, &other));
    if (is_good) {
        assert_same(&whole, &pieces);
        add_twice(&whole);
    } else {
        assert(strcmp(error.text, other.text) == 0 && !text_fault(text_of(error.text)));
    }
    points_free(&whole);
    points_free(&pieces);
    return 0;
}
