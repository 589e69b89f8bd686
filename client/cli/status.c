/* welford status */
#include <inttypes.h>
#include <math.h>

#include "client/cli/command.h"
#include "client/cli/figure.h"
#include "client/cli/output.h"
#include "client/cli/table.h"
#include "proto/coverage.h"
#include "proto/date.h"
#include "proto/duration.h"
#include "proto/instant.h"
#include "proto/key.h"

/* A binomial tree of 2^32 ranks is no deeper. */
#define TREE_MAX_DEPTH 32
#define INDENT_SIZE (TREE_MAX_DEPTH * sizeof "│  ")
#define NAME_LABEL_SIZE 320
#define STORE_TEXT_SIZE 48

static int64_t wait_ms;

static const struct option options[] = {
    {"wait", 0, "DURATION", "keep trying until the node is in a working job",
     .duration_ms = &wait_ms},
    {0},
};

static const char *count_text(uint64_t count, char out[FIGURE_SIZE])
{
    snprintf(out, FIGURE_SIZE, "%" PRIu64, count);
    return out;
}

static const char *describe_store(const Welford__Node *node, char out[STORE_TEXT_SIZE])
{
    if (node->disk_failing)
        return node->keeper ? "DISK FAILING, keeper" : "DISK FAILING";
    if (!node->durable)
        return "memory only";
    if (node->files_lacking == 0)
        return node->keeper ? "disk, keeper" : "disk";
    snprintf(out, STORE_TEXT_SIZE, "disk, keeper, LACKS %u file%s", node->files_lacking,
             plural(node->files_lacking));
    return out;
}

static const char *describe_part(const Welford__Status *status, const Welford__Node *node)
{
    if (coverage_names_late(status->coverage, node->name))
        return node->voter ? "voter, LATE" : "LATE";
    return node->voter ? "voter" : "";
}

static const char *mark_this_node(const Welford__Status *status, const Welford__Node *node)
{
    return strcmp(node->name, status->node) == 0 ? " (this node)" : "";
}

/* The first child of `parent` from `at` on. Children come after their parent, so a walk ends. */
static size_t find_child(const Welford__Status *status, int64_t parent, size_t at)
{
    while (at < status->n_tree &&
           !(status->tree[at]->present && status->tree[at]->parent == parent))
        at++;
    return at;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree, and at most TREE_MAX_DEPTH */
static void add_subtrees(struct table *table, const Welford__Status *status, int64_t parent,
                         size_t from, const char *indent, int depth)
{
    for (size_t at = find_child(status, parent, from), next; at < status->n_tree; at = next) {
        const Welford__Node *node = status->tree[at];
        next = find_child(status, parent, at + 1);
        bool last = next == status->n_tree;
        const char *branch = last ? "└─ " : "├─ ", *below = last ? "   " : "│  ";
        char label[INDENT_SIZE + NAME_LABEL_SIZE], deeper[INDENT_SIZE];
        snprintf(label, sizeof label, "%s%s%s%s", indent, depth ? branch : "", node->name,
                 mark_this_node(status, node));
        snprintf(deeper, sizeof deeper, "%s%s", indent, depth ? below : "");
        TABLE_ROW(table, label, count_text(node->rank, FIGURE), count_text(node->samples, FIGURE),
                  count_text(node->refused, FIGURE),
                  describe_store(node, (char[STORE_TEXT_SIZE]){0}), describe_part(status, node));
        if (depth < TREE_MAX_DEPTH)
            add_subtrees(table, status, node->rank, at + 1, deeper, depth + 1);
    }
}

/* A node that has had no job cannot tell whether the others are in one. */
static void add_absent(struct table *table, const Welford__Status *status,
                       const Welford__Node *node)
{
    char label[NAME_LABEL_SIZE];
    snprintf(label, sizeof label, "%s%s", node->name, mark_this_node(status, node));
    TABLE_ROW(table, label, "-", "-", "-", coverage_has_epoch(status->coverage) ? "ABSENT" : "-",
              describe_part(status, node));
}

static void print_tree(struct table *table, const Welford__Status *status)
{
    table_start(table, stdout, "lrrrll");
    TABLE_ROW(table, "NODE", "RANK", "SAMPLES", "REFUSED", "STORE", "NOTES");
    add_subtrees(table, status, -1, 0, "", 0);
    for (size_t i = 0; i < status->n_tree; i++)
        if (!status->tree[i]->present)
            add_absent(table, status, status->tree[i]);
    table_flush(table);
}

static void print_retention(const Welford__Status *status)
{
    if (status->history_seconds > 0)
        printf("%s back %s. ", status->archive ? "The history reaches" : "Windows reach",
               figure_seconds(status->history_seconds, FIGURE));
    else
        fputs("There is no history for windows. ", stdout);
    if (status->expire_seconds > 0)
        printf("A series expires when idle for %s.\n",
               figure_seconds(status->expire_seconds, FIGURE));
    else
        puts("Only the series of MPI programs expire.");
}

static void print_archive(const Welford__Archive *archive)
{
    printf("The archive reaches back to %s, and keeps up to %s.\n",
           instant_format(archive->from_unix_ms, (char[INSTANT_TEXT_SIZE]){0}),
           duration_format((int64_t)fmin(archive->seconds * 1000, 0x1p53),
                           (char[DURATION_TEXT_SIZE]){0}));
    printf("It takes %s in %u file%s on each keeper", figure_bytes((double)archive->bytes, FIGURE),
           archive->files, plural(archive->files));
    if (archive->unfiled_bytes > 0)
        printf(", with %s yet to be written", figure_bytes((double)archive->unfiled_bytes, FIGURE));
    puts(".");
    if (archive->deletes > 0)
        printf("Its files still hold the samples of %u delete%s, which answers leave out.\n",
               archive->deletes, plural(archive->deletes));
}

static void print_top_names(struct table *table, const Welford__Status *status)
{
    if (status->n_top_names == 0)
        return;
    printf("\n%s --max-series. These names have the most series:\n",
           status->series_cost < status->max_series ? "NEAR" : "AT");
    table_start(table, stdout, "lr");
    TABLE_ROW(table, "NAME", "SERIES");
    for (size_t i = 0; i < status->n_top_names; i++) {
        char name[KEY_MAX_BYTES];
        TABLE_ROW(table, text_escape(text_of_bytes(status->top_names[i]->name), name, sizeof name),
                  count_text(status->top_names[i]->series, FIGURE));
    }
    table_flush(table);
}

static void print_store(const Welford__Store *store)
{
    if (!store || !store->durable) {
        puts("Store:    memory only, so a restart loses its samples (see --state-dir)");
        return;
    }
    fputs("Store:    ", stdout);
    output_text(store->path);
    printf(", journal %s, %" PRIu64 " commit%s\n",
           figure_bytes((double)store->journal_bytes, FIGURE), store->commits,
           plural(store->commits));
    if (*store->error) {
        fputs("          DISK FAILING, so nothing is acknowledged: ", stdout);
        output_text(store->error);
        putchar('\n');
    }
}

static void print_refusals(const Welford__Status *status)
{
    if (status->n_refused == 0)
        puts("Refused:  nothing");
    for (size_t i = 0; i < status->n_refused; i++) {
        const Welford__Refusal *refusal = status->refused[i];
        printf("%-10s%" PRIu64 " %s; the latest: ", i == 0 ? "Refused:" : "", refusal->count,
               reason_name(refusal->reason, (char[REASON_NAME_SIZE]){0}));
        output_text(refusal->message);
        putchar('\n');
    }
}

static void print_statsd(const Welford__Statsd *statsd)
{
    if (*statsd->address) {
        fputs("StatsD:   ", stdout);
        output_text(statsd->address);
        printf(", %" PRIu64 " datagram%s dropped by the kernel\n", statsd->dropped_datagrams,
               plural(statsd->dropped_datagrams));
    }
    if (statsd->n_bad_lines > 0)
        puts("\nThe latest bad StatsD lines:");
    for (size_t i = 0; i < statsd->n_bad_lines; i++) {
        fputs("  ", stdout);
        output_text(statsd->bad_lines[i]->line);
        fputs("\n    from ", stdout);
        output_text(statsd->bad_lines[i]->sender);
        fputs(": ", stdout);
        output_text(statsd->bad_lines[i]->message);
        putchar('\n');
    }
}

static void print_source(const Welford__Source *source, const char *label)
{
    printf("%-10s", label);
    output_text(source->kind);
    if (*source->target)
        putchar(' ');
    output_text(source->target);
    printf(", %" PRIu64 " point%s", source->points, plural(source->points));
    if (source->age_seconds >= 0)
        printf(" read %s ago", figure_seconds(source->age_seconds, FIGURE));
    putchar('\n');
    if (*source->error) {
        fputs("            FAILING: ", stdout);
        output_text(source->error);
        putchar('\n');
    }
}

static void print_sources(const Welford__Status *status)
{
    for (size_t i = 0; i < status->n_sources; i++)
        print_source(status->sources[i], i == 0 ? "Sources:" : "");
    if (status->baselines > 0 || status->repeated_points > 0)
        printf("Points:   %" PRIu64 " only a running total's baseline, %" PRIu64
               " left out as sent before\n",
               status->baselines, status->repeated_points);
    if (status->non_numeric_points > 0)
        printf("Skipped:  %" PRIu64 " with a value that is not a number\n",
               status->non_numeric_points);
}

static void print_cluster(const Welford__Status *status)
{
    fputs("Cluster ", stdout);
    output_text(status->cluster);
    printf(": %" PRIu64 " series", status->series);
    if (status->series_cost > status->series)
        printf(", whose long keys make them count as %" PRIu64, status->series_cost);
    printf(" of at most %" PRIu64 ", a round every %s.\n", status->max_series,
           figure_seconds(status->interval_seconds, FIGURE));
    print_retention(status);
    if (status->archive)
        print_archive(status->archive);
    else if (status->history_seconds > 0)
        puts("There is no archive. It needs a state folder, and an --archive that is not off.");
}

static void print_lines(const char *label, char *const *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fputs(label, stdout);
        output_text(lines[i]);
        putchar('\n');
    }
}

static void print_status(const Welford__Status *status)
{
    static struct table table;
    bool has_epoch = coverage_has_epoch(status->coverage);
    if (has_epoch)
        print_cluster(status);
    output_coverage(stdout, status->coverage);
    if (status->archive)
        output_gaps(stdout, status->archive->gaps, status->archive->n_gaps);
    print_lines("WARNING: ", status->warnings, status->n_warnings);
    print_lines("Hosts differ: ", status->differences, status->n_differences);
    putchar('\n');
    print_tree(&table, status);
    print_top_names(&table, status);

    fputs("\nNode:     ", stdout);
    output_text(status->node);
    fputs(", version ", stdout);
    output_text(status->version);
    printf(", up %s, %u worker%s, %u connection%s\n",
           figure_seconds(status->uptime_seconds, FIGURE), status->threads, plural(status->threads),
           status->connections, plural(status->connections));
    if (has_epoch)
        printf("Round:    the last took %s\n", figure_seconds(status->round_seconds, FIGURE));
    fputs("Fold:     ", stdout);
    output_text(status->fold);
    printf("\nSamples:  %" PRIu64 " on the SIMD path, %" PRIu64 " on the scalar path, %" PRIu64
           " summar%s\n",
           status->simd_samples, status->scalar_samples, status->summaries,
           status->summaries == 1 ? "y" : "ies");
    if (status->future_timestamps > 0)
        printf("          %" PRIu64 " dated over a minute ahead, and taken as of their arrival\n",
               status->future_timestamps);
    if (has_epoch && status->history_from_unix_ms != 0)
        printf("History:  this node holds it from %s on, in %s of memory\n",
               instant_format(status->history_from_unix_ms, (char[INSTANT_TEXT_SIZE]){0}),
               figure_bytes((double)status->history_bytes, FIGURE));
    print_store(status->store);
    if (status->certificate_ends_unix)
        printf("TLS:      the certificate is valid until %s\n",
               date_format(status->certificate_ends_unix, (char[DATE_TEXT_SIZE]){0}));
    print_sources(status);
    print_refusals(status);
    if (status->statsd)
        print_statsd(status->statsd);
}

struct outcome {
    bool json, answered;
    const char *unready; /* why --wait passed over the answer, or NULL */
};

/* Under the service a node answers with no job, so an answer alone does not end --wait. */
static const char *explain_unready(const Welford__Coverage *coverage)
{
    if (!coverage_has_epoch(coverage))
        return "the node answers, but has not joined a job yet";
    return coverage->stale ? "the node answers, but rounds are not completing" : NULL;
}

static bool take_reply(const Welford__Reply *reply, void *context)
{
    struct outcome *outcome = context;
    outcome->answered = reply->body_case == WELFORD__REPLY__BODY_STATUS && reply->status->coverage;
    if (outcome->answered && wait_ms > 0)
        outcome->unready = explain_unready(reply->status->coverage);
    if (!outcome->answered || outcome->unready)
        return false;
    if (outcome->json)
        json_put_status(output_json(), reply->status);
    else
        print_status(reply->status);
    return false;
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    Welford__StatusQuery query = WELFORD__STATUS_QUERY__INIT;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_STATUS;
    request.status = &query;

    struct outcome outcome = {.json = invocation->json};
    struct invocation attempt = *invocation;
    int64_t deadline_ms = clock_now_ms() + wait_ms;
    enum exit_status status;
    do {
        int64_t left_ms = deadline_ms - clock_now_ms();
        if (wait_ms > 0 && left_ms < attempt.timeout_ms)
            attempt.timeout_ms = left_ms > 0 ? left_ms : 1;
        status = command_ask(&attempt, &request, take_reply, &outcome, error);
        if (outcome.unready && (status == EXIT_DONE || error->reason == REASON(TIMED_OUT))) {
            error_format(error, REASON(TIMED_OUT), "%s", outcome.unready);
            status = EXIT_NO_ANSWER;
        }
    } while (command_should_retry(status, error, deadline_ms));

    if (status == EXIT_NO_ANSWER && wait_ms > 0)
        error_prefix(error, "no node served within %s",
                     duration_format(wait_ms, (char[DURATION_TEXT_SIZE]){0}));
    return status == EXIT_DONE && !outcome.answered ? command_unexpected_reply(error) : status;
}

const struct command status_command = {
    .name = "status",
    .summary = "print the cluster's tree and a node's counters",
    .usage = "Usage: welford status [--wait DURATION]\n\n"
             "Prints the cluster's tree, and the counters of the node that is asked. It exits\n"
             "0 whenever the node answers, even if it is stale or nodes are absent or late.\n"
             "With --wait, it exits 3 if the node is still away or stale after DURATION.\n",
    .examples = "  welford status -s node-3:7620\n"
                "  welford status --wait 60s >/dev/null && ./start-job\n"
                "  welford status --json | jq .refused\n",
    .options = options,
    .run = run,
};
