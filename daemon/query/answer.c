#include "daemon/query/answer.h"

#include "daemon/query/coverage.h"
#include "proto/key.h"

#define PAGE_MAX_SERIES 1024u
#define PAGE_MAX_KEY_BYTES (128u << 10)
#define PAGE_MAX_KEYS_SEEN 8192u

bool answer_init(struct answer *answer, const Welford__Query *query, struct error *error)
{
    *answer = (struct answer){0};
    return selector_compile(&answer->selector, text_of_bytes(query->pattern), query->tags,
                            query->n_tags, &answer->arena, error);
}

void answer_begin(struct answer *answer, const struct snapshot *snapshot)
{
    answer->snapshot = snapshot;
    answer->begun = false;
    selection_begin(&answer->selection, &answer->selector, snapshot);
}

static double or_nan(double extreme)
{
    return isinf(extreme) ? NAN : extreme;
}

static Welford__Statistics *describe(struct text key, const struct moments *moments,
                                     struct arena *arena)
{
    Welford__Statistics *series = arena_message(arena, &welford__statistics__descriptor);
    series->name = text_to_bytes(key_name(key));
    struct tag tags[KEY_MAX_TAGS];
    series->n_tags = key_tags(key, tags);
    series->tags = ARENA_ARRAY(arena, Welford__Tag *, series->n_tags);
    for (size_t i = 0; i < series->n_tags; i++) {
        series->tags[i] = arena_message(arena, &welford__tag__descriptor);
        series->tags[i]->key = text_to_bytes(tags[i].key);
        series->tags[i]->value = text_to_bytes(tags[i].value);
    }
    series->count = moments->count.hi;
    series->sum = moments->sum.hi;
    series->mean = moments->mean.hi;
    series->m2 = moments->m2.hi;
    series->min = or_nan(moments->min);
    series->max = or_nan(moments->max);
    series->last = moments->last;
    return series;
}

Welford__Answer *answer_next_page(struct answer *answer, int64_t now_us, struct arena *arena)
{
    Welford__Answer *page = arena_message(arena, &welford__answer__descriptor);
    if (!answer->begun)
        page->coverage = coverage_describe(answer->snapshot, now_us, arena);
    answer->begun = true;

    page->series = ARENA_ARRAY(arena, Welford__Statistics *, PAGE_MAX_SERIES);
    size_t budget = PAGE_MAX_KEYS_SEEN, key_bytes = 0;
    const struct key *key;
    while (page->n_series < PAGE_MAX_SERIES && key_bytes < PAGE_MAX_KEY_BYTES &&
           (key = selection_next(&answer->selection, &budget))) {
        const struct series *series = snapshot_series(answer->snapshot, key->id);
        page->series[page->n_series++] = describe(key_view(key), &series->total, arena);
        key_bytes += key->size;
    }
    page->more = !answer->selection.ended;
    return page;
}

void answer_free(struct answer *answer)
{
    arena_free(&answer->arena);
}
