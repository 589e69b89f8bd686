#include "client/cli/run/balance.h"

#include <limits.h>

#include "client/cli/words.h"
#include "client/mpi/names.h"
#include "proto/key.h"
#include "proto/number.h"

#define SAMPLES_PER_SECOND 1000
/* A rank is far ahead of the next if its share is this many times as large, and larger by this much
 * of the run and by this many seconds. */
#define FAR_RATIO 1.25
#define FAR_SHARE 0.1
#define FAR_SECONDS 0.5

static void add_tag_pattern(struct words *tags, const char *key, const char *value)
{
    char pattern[2 * KEY_MAX_BYTES + 1], *end = pattern;
    for (size_t i = 0; value[i] && i < KEY_MAX_BYTES; i++) {
        if (value[i] == '*' || value[i] == '\\')
            *end++ = '\\';
        *end++ = value[i];
    }
    WORDS_ADD(tags, "%s=%.*s", key, (int)(end - pattern), pattern);
}

welford_status balance_ask_series(const struct balance *balance, welford *handle,
                                  struct welford_query query, int timeout_ms,
                                  welford_answer **answer)
{
    struct words tags = {0};
    add_tag_pattern(&tags, "job", balance->job);
    if (balance->run)
        add_tag_pattern(&tags, "run", balance->run);
    query.tags = (const char *const *)tags.items;
    welford_status status = welford_ask(handle, &query, timeout_ms, answer);
    words_free(&tags);
    return status;
}

static const char *tag_of(const struct welford_statistics *series, const char *prefix)
{
    for (const char *const *tag = series->tags; *tag; tag++)
        if (text_opens_with(text_of(*tag), prefix))
            return *tag + strlen(prefix);
    return "";
}

static bool read_rank(const struct welford_statistics *series, struct rank_times *times)
{
    const char *text = tag_of(series, "rank=");
    uint64_t rank;
    if (!number_parse_whole(text, strlen(text), 0, INT_MAX, &rank))
        return false;
    *times = (struct rank_times){.rank = rank, .node = tag_of(series, "node=")};
    return true;
}

static int compare_ranks(const void *a, const void *b)
{
    const struct rank_times *first = a, *second = b;
    if (first->rank != second->rank)
        return first->rank < second->rank ? -1 : 1;
    return strcmp(first->node, second->node);
}

static struct rank_times *find_rank(const struct balance *balance,
                                    const struct welford_statistics *series)
{
    struct rank_times key;
    return read_rank(series, &key)
               ? bsearch(&key, balance->ranks, balance->count, sizeof key, compare_ranks)
               : NULL;
}

static void take_compute(struct balance *balance)
{
    const struct welford_statistics *series;
    for (size_t i = 0; (series = welford_answer_at(balance->compute, i)); i++) {
        struct rank_times *times = &balance->ranks[balance->count];
        if (!read_rank(series, times))
            continue;
        times->compute_seconds = series->sum / SAMPLES_PER_SECOND;
        if (times->rank >= balance->world_size)
            balance->world_size = times->rank + 1;
        balance->count++;
    }
    qsort(balance->ranks, balance->count, sizeof *balance->ranks, compare_ranks);
}

static void take_wait(struct balance *balance, const struct welford_statistics *series)
{
    struct rank_times *times = find_rank(balance, series);
    if (times)
        times->wait_seconds = series->sum / SAMPLES_PER_SECOND;
}

static void take_world_size(struct balance *balance, const struct welford_statistics *series)
{
    if (series->max > (double)balance->world_size && series->max <= INT_MAX)
        balance->world_size = (unsigned long)series->max;
}

static void take_verdict(struct balance *balance, const struct welford_statistics *series)
{
    struct rank_times *times = find_rank(balance, series);
    if (times)
        times->slow = (series->odd || series->apart) && series->score > 0;
}

double computing_share(const struct rank_times *times)
{
    double seconds = times->compute_seconds + times->wait_seconds;
    return seconds > 0 ? times->compute_seconds / seconds : 0;
}

/* A comparison names no rank among two, nor among a few that differ anyway. */
static void mark_far_ahead(struct balance *balance)
{
    struct rank_times *most = balance->ranks, *end = most + balance->count;
    for (struct rank_times *at = balance->ranks; at < end; at++)
        if (computing_share(at) > computing_share(most))
            most = at;
    double share = computing_share(most);
    for (const struct rank_times *at = balance->ranks; at < end; at++)
        if (at != most &&
            (share < FAR_RATIO * computing_share(at) || share < computing_share(at) + FAR_SHARE ||
             most->compute_seconds < at->compute_seconds + FAR_SECONDS))
            return;
    most->slow |= balance->count > 1;
}

welford_status balance_ask(struct balance *balance, welford *handle, int timeout_ms)
{
    static const struct {
        const char *name;
        welford_compare compare;
        void (*take)(struct balance *balance, const struct welford_statistics *series);
    } questions[] = {
        {SERIES_WAIT, WELFORD_COMPARE_NONE, take_wait},
        {SERIES_WORLD_SIZE, WELFORD_COMPARE_NONE, take_world_size},
        {SERIES_COMPUTE, WELFORD_COMPARE_HIGH, take_verdict},
    };
    struct welford_query query = WELFORD_QUERY_INIT;
    query.pattern = SERIES_COMPUTE;
    query.by = (const char *[]){"rank", "node", NULL};
    query.fresh = true;
    welford_status status =
        balance_ask_series(balance, handle, query, timeout_ms, &balance->compute);
    if (status != WELFORD_OK || welford_answer_size(balance->compute) == 0)
        return status;
    balance->ranks = calloc(welford_answer_size(balance->compute), sizeof *balance->ranks);
    if (!balance->ranks)
        return WELFORD_NO_MEMORY;
    take_compute(balance);

    query.fresh = false; /* The same node answers, from that epoch or a later one. */
    for (size_t i = 0; i < sizeof questions / sizeof *questions && status == WELFORD_OK; i++) {
        welford_answer *answer;
        query.pattern = questions[i].name;
        query.compare = questions[i].compare;
        status = balance_ask_series(balance, handle, query, timeout_ms, &answer);
        for (size_t at = 0; answer && at < welford_answer_size(answer); at++)
            questions[i].take(balance, welford_answer_at(answer, at));
        welford_answer_free(answer);
    }
    mark_far_ahead(balance);
    return status;
}

void balance_free(struct balance *balance)
{
    free(balance->ranks);
    welford_answer_free(balance->compute);
}
