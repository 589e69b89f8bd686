#include "client/cli/run/report.h"

#include "client/cli/output.h"
#include "client/cli/table.h"
#include "client/mpi/names.h"
#include "proto/key.h"

#define ALL_RANKS_MAX 32
#define MOST_LISTED 10
#define LEAST_LISTED 3
#define RANGES_NAMED 8
#define BAR_CELLS 20

/* Rank numbers as people write them, such as "2, 8-15 and 40 more". They are added in order. */
struct ranges {
    struct {
        unsigned long first, last;
    } named[RANGES_NAMED];
    size_t count;
    unsigned long ranks, unnamed;
};

static void ranges_add(struct ranges *ranges, unsigned long first, unsigned long last)
{
    ranges->ranks += last - first + 1;
    if (ranges->count > 0 && ranges->named[ranges->count - 1].last + 1 >= first) {
        ranges->named[ranges->count - 1].last = last;
    } else if (ranges->count < RANGES_NAMED) {
        ranges->named[ranges->count].first = first;
        ranges->named[ranges->count++].last = last;
    } else {
        ranges->unnamed += last - first + 1;
    }
}

static void ranges_print(const struct ranges *ranges, FILE *out)
{
    fprintf(out, "Rank%s", plural(ranges->ranks));
    for (size_t i = 0; i < ranges->count; i++) {
        fprintf(out, "%s %lu", i > 0 ? "," : "", ranges->named[i].first);
        if (ranges->named[i].last > ranges->named[i].first)
            fprintf(out, "-%lu", ranges->named[i].last);
    }
    if (ranges->unnamed > 0)
        fprintf(out, " and %lu more", ranges->unnamed);
}

static struct ranges find_missing(const struct balance *balance)
{
    struct ranges missing = {0};
    unsigned long next = 0;
    for (size_t i = 0; i <= balance->count; i++) {
        unsigned long rank = i < balance->count ? balance->ranks[i].rank : balance->world_size;
        if (rank > next)
            ranges_add(&missing, next, rank - 1);
        next = rank + 1;
    }
    return missing;
}

static int compare_busiest_first(const void *a, const void *b)
{
    const struct rank_times *first = a, *second = b;
    double difference = computing_share(second) - computing_share(first);
    if (difference != 0)
        return difference > 0 ? 1 : -1;
    return (first->rank > second->rank) - (first->rank < second->rank);
}

static void add_row(struct table *table, const struct rank_times *times, const char *mark)
{
    char rank[24], compute[32], wait[32], share[16], bar[BAR_CELLS * sizeof "█"], *end = bar;
    snprintf(rank, sizeof rank, "%lu", times->rank);
    snprintf(compute, sizeof compute, "%.2f s", times->compute_seconds);
    snprintf(wait, sizeof wait, "%.2f s", times->wait_seconds);
    snprintf(share, sizeof share, "%.1f%%", 100 * computing_share(times));
    for (int cell = 0; cell < BAR_CELLS; cell++)
        end = stpcpy(end, cell + 0.5 < BAR_CELLS * computing_share(times) ? "█" : "░");
    TABLE_ROW(table, rank, times->node, compute, wait, share, bar, times->slow ? "SLOW" : mark);
}

/* The ranks are in the order of their shares. */
static void add_extremes(struct table *table, const struct balance *balance)
{
    for (size_t i = 0, middle = balance->count / 2; i < balance->count; i++) {
        if (i == middle || i == balance->count - LEAST_LISTED)
            TABLE_ROW(table, "...", "", "", "", "", "", "");
        if (i < MOST_LISTED || i == middle || i >= balance->count - LEAST_LISTED)
            add_row(table, &balance->ranks[i], i == middle ? "median" : "");
    }
}

/* The ranks are in the order of their shares. `node` is that of all the slow ones, or NULL. */
static void print_verdict(const struct balance *balance, const struct ranges *slow,
                          const char *node, FILE *out)
{
    if (slow->ranks == 0) {
        if (balance->count > 1)
            fputs("No rank is slow.\n", out);
        return;
    }
    double sum = 0;
    for (size_t i = 0; i < balance->count; i++)
        sum += balance->ranks[i].slow ? computing_share(&balance->ranks[i]) : 0;
    ranges_print(slow, out);
    if (node)
        fprintf(out, " on %s", TEXT_EXCERPT(text_of(node)));
    fprintf(out, " %s computed for %.1f%% of the time, and the median rank for %.1f%%.\n",
            slow->ranks == 1 ? "is slow: it" : "are slow: they", 100 * sum / (double)slow->ranks,
            100 * computing_share(&balance->ranks[balance->count / 2]));
}

static void print_heading(const struct balance *balance, FILE *out)
{
    double compute = 0, wait = 0;
    for (size_t i = 0; i < balance->count; i++) {
        compute += balance->ranks[i].compute_seconds;
        wait += balance->ranks[i].wait_seconds;
    }
    char job[KEY_MAX_BYTES];
    fprintf(out, "\nJob %s%s%s: %zu rank%s waited in MPI for %.1f%% of %.2f s.\n",
            text_escape(text_of(balance->job), job, sizeof job), balance->run ? ", run " : "",
            balance->run ? balance->run : "", balance->count, plural(balance->count),
            wait > 0 ? 100 * wait / (compute + wait) : 0,
            (compute + wait) / (double)balance->count);
}

void report_print(struct balance *balance, FILE *out)
{
    static struct table table;
    struct ranges missing = find_missing(balance), slow = {0};
    const char *slow_node = NULL;
    bool lists_all = balance->count <= ALL_RANKS_MAX;
    print_heading(balance, out);
    table_start(&table, out, "rlrrrll");
    TABLE_ROW(&table, "RANK", "NODE", "COMPUTING", "WAITING", "SHARE", "", "");
    for (const struct rank_times *at = balance->ranks; at < balance->ranks + balance->count; at++) {
        if (lists_all)
            add_row(&table, at, "");
        if (!at->slow)
            continue;
        bool shares_node = slow.ranks == 0 || (slow_node && strcmp(slow_node, at->node) == 0);
        slow_node = shares_node ? at->node : NULL;
        ranges_add(&slow, at->rank, at->rank);
    }
    qsort(balance->ranks, balance->count, sizeof *balance->ranks, compare_busiest_first);
    if (!lists_all)
        add_extremes(&table, balance);
    table_flush(&table);

    if (!lists_all)
        fputs("These computed the most and the least. \"welford compare " SERIES_COMPUTE
              " --by rank\",\nwith the job's tag, lists all.\n",
              out);
    if (missing.ranks > 0) {
        ranges_print(&missing, out);
        fputs(" did not report. With WELFORD_MPI_WARN=all, a rank that has the library says why.\n",
              out);
    }
    print_verdict(balance, &slow, slow_node, out);
}

void report_print_json(const struct balance *balance, FILE *out)
{
    struct json_writer json;
    json_start(&json, output_write, out);
    json_put_string(&json, "job", balance->job);
    if (balance->run)
        json_put_string(&json, "run", balance->run);
    else
        json_put_null(&json, "run");
    json_put_count(&json, "missing_ranks", find_missing(balance).ranks);
    json_open_list(&json, "ranks");
    for (const struct rank_times *at = balance->ranks; at < balance->ranks + balance->count; at++) {
        json_open_object(&json, NULL);
        json_put_count(&json, "rank", at->rank);
        json_put_string(&json, "node", at->node);
        json_put_number(&json, "compute_seconds", at->compute_seconds);
        json_put_number(&json, "wait_seconds", at->wait_seconds);
        json_put_bool(&json, "slow", at->slow);
        json_close_object(&json);
    }
    json_close_list(&json);
    json_finish(&json);
}
