/* Asks queries of a replica that the test fills. */
#pragma once

#include "daemon/query/answer.h"
#include "tests/unit/core.h"

static struct replica replica;
static struct arena arena;

struct result {
    VEC(const Welford__Statistics *) series;
    const Welford__Comparison *comparison;
    unsigned pages;
    struct error error;
};
static struct result result;

static void set_clock(int64_t clock_ms)
{
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.clock_ms = epoch.unix_ms = clock_ms;
    replica_begin_epoch(&replica, &epoch);
}

static int set_up(void **state)
{
    (void)state;
    replica = (struct replica){.working.history.grid.tiers = {1, {10}, {1000}}};
    replica.working.roster = piece_new(PIECE_ROSTER, 0);
    set_clock(0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    replica_free(&replica);
    arena_free(&arena);
    vec_free(&result.series);
    return 0;
}

static void start_anew(void)
{
    tear_down(NULL);
    set_up(NULL);
}

/* The key is written with a space for each tag's mark, and = for its value's. */
__attribute__((format(printf, 2, 3))) static void push(double value, const char *format, ...)
{
    char key[KEY_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    for (char *at = key; (at = strpbrk(at, " ="));)
        *at = *at == ' ' ? KEY_TAG_MARK : KEY_VALUE_MARK;
    uint32_t id = index_find(&replica.index, text_of(key), index_hash(text_of(key)));
    apply_sample(&replica, id == NO_ID ? key : NULL, id, value);
}

/* `by` is a tag, "" to merge, or NULL. */
static Welford__Query *query_of(const char *pattern, const char *by)
{
    Welford__Query *query = arena_message(&arena, &welford__query__descriptor);
    query->pattern = text_to_bytes(text_of(pattern));
    query->merge = by != NULL;
    query->by = ARENA_ARRAY(&arena, ProtobufCBinaryData, 1);
    if (by && by[0])
        query->by[query->n_by++] = text_to_bytes(text_of(by));
    return query;
}

static bool ask(const Welford__Query *query)
{
    vec_free(&result.series);
    result = (struct result){0};
    struct answer answer;
    bool valid = answer_init(&answer, query, &replica.working, &result.error);
    if (valid)
        answer_begin(&answer, &replica.working, NULL);
    for (Welford__Answer *page = NULL; valid && (!page || page->more);) {
        valid = answer_step(&answer, 0, &arena, &page, &result.error);
        if (!valid || !page)
            continue;
        assert_int_equal(page->coverage != NULL, result.pages == 0);
        assert_in_range(welford__answer__get_packed_size(page), 0, 1 << 20);
        if (result.pages++ == 0)
            result.comparison = page->comparison;
        for (size_t i = 0; i < page->n_series; i++)
            vec_push(&result.series, page->series[i]);
    }
    answer_free(&answer);
    return valid;
}
