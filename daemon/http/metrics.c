/* /metrics: the node's own health. */
#include "daemon/http/exposition.h"
#include "daemon/http/parameters.h"
#include "daemon/server/status.h"
#include "daemon/tree/node.h"
#include "proto/coverage.h"

#define LABELS(...) ((const char *[]){__VA_ARGS__, NULL})

static void put_counter(struct exchange *out, const char *name, const char *help, uint64_t value)
{
    exposition_put_family(out, name, "counter", help);
    exposition_put_sample(out, name, LABELS(NULL), (double)value);
}

/* Every reason is listed even at 0, or Prometheus' rate would miss its first refusal. */
static void put_refusals(struct exchange *out, const Welford__Status *status)
{
    uint64_t counts[REASON_COUNT] = {0};
    for (size_t i = 0; i < status->n_refused; i++)
        counts[status->refused[i]->reason] = status->refused[i]->count;
    exposition_put_family(out, "refused_total", "counter", "What this node refused, by reason.");
    for (reason_t reason = 0; reason < REASON_COUNT; reason++)
        exposition_put_sample(out, "refused_total",
                              LABELS("reason", reason_name(reason, (char[REASON_NAME_SIZE]){0})),
                              (double)counts[reason]);
}

static void put_node(struct exchange *out, const Welford__Status *status)
{
    exposition_put_family(out, "info", "gauge", "Who this node is.");
    exposition_put_sample(out, "info",
                          LABELS("cluster", status->cluster, "node", status->node, "version",
                                 status->version, "fold", status->fold),
                          1);
    exposition_put_gauge(out, "uptime_seconds", "Since this node started.", status->uptime_seconds);
    put_counter(out, "samples_total", "Samples that this node accepted.",
                status->simd_samples + status->scalar_samples);
    put_counter(out, "summaries_total", "Summaries that this node accepted.", status->summaries);
    put_counter(out, "future_timestamps_total",
                "Samples dated over a minute ahead, which this node took as of now.",
                status->future_timestamps);
    put_refusals(out, status);
    exposition_put_gauge(out, "connections", "Its open connections.", status->connections);
    put_counter(out, "commits_total", "Transactions of its store.", status->store->commits);
    exposition_put_gauge(out, "journal_bytes", "The size of its journal.",
                         (double)status->store->journal_bytes);
    exposition_put_gauge(out, "history_bytes", "The memory that its history takes.",
                         (double)status->history_bytes);
    if (status->history_from_unix_ms != 0)
        exposition_put_gauge(out, "history_start_timestamp_seconds",
                             "From when on it answers without a keeper.",
                             (double)status->history_from_unix_ms / 1e3);
    exposition_put_gauge(out, "store_failing", "1 while it cannot commit.",
                         status->store->error[0] != '\0');
    exposition_put_gauge(out, "warnings", "How many warnings its status has.",
                         (double)status->n_warnings);
    if (status->certificate_ends_unix != 0)
        exposition_put_gauge(out, "certificate_end_timestamp_seconds",
                             "When the first certificate of its chain ends.",
                             (double)status->certificate_ends_unix);
}

static void put_sources(struct exchange *out, const Welford__Status *status)
{
    put_counter(out, "baselines_total", "Points that were only the first of a running total.",
                status->baselines);
    put_counter(out, "repeated_points_total", "Points that were left out as sent before.",
                status->repeated_points);
    put_counter(out, "non_numeric_points_total",
                "Points whose value was a string, or Graphite's nan.", status->non_numeric_points);
    if (status->n_sources > 0)
        exposition_put_family(out, "source_failing", "gauge",
                              "1 while a source fails, such as an exporter that is down.");
    for (size_t i = 0; i < status->n_sources; i++) {
        const Welford__Source *source = status->sources[i];
        exposition_put_sample(out, "source_failing",
                              LABELS("kind", source->kind, "target", source->target),
                              source->error[0] != '\0');
    }
}

static void put_rounds(struct exchange *out, const Welford__Status *status)
{
    exposition_put_gauge(out, "round_seconds", "From its seal to the epoch, in the last round.",
                         status->round_seconds);
    exposition_put_gauge(out, "age_seconds", "The age of its newest epoch.",
                         status->coverage->age_seconds);
    exposition_put_gauge(out, "stale", "1 while its answers are stale.", status->coverage->stale);
}

/* Only the voters have a node_voter, since every node of a large cluster repeats these lists. */
static void put_tree(struct exchange *out, const Welford__Status *status)
{
    exposition_put_family(out, "node_up", "gauge", "1 if an expected node is in the running job.");
    for (size_t i = 0; i < status->n_tree; i++)
        exposition_put_sample(out, "node_up", LABELS("node", status->tree[i]->name),
                              status->tree[i]->present);
    exposition_put_family(out, "node_late", "gauge",
                          "1 if the rounds are waiting for a node or going on without it.");
    for (size_t i = 0; i < status->n_tree; i++)
        exposition_put_sample(out, "node_late", LABELS("node", status->tree[i]->name),
                              coverage_names_late(status->coverage, status->tree[i]->name));
    exposition_put_family(out, "node_voter", "gauge", "1 for each voter.");
    for (size_t i = 0; i < status->n_tree; i++)
        if (status->tree[i]->voter)
            exposition_put_sample(out, "node_voter", LABELS("node", status->tree[i]->name), 1);
}

static void put_archive(struct exchange *out, const Welford__Status *status)
{
    const Welford__Archive *archive = status->archive;
    exposition_put_gauge(out, "archive_start_timestamp_seconds",
                         "How far back the archive reaches.", (double)archive->from_unix_ms / 1e3);
    exposition_put_gauge(out, "archive_max_seconds", "The cluster's --archive.", archive->seconds);
    exposition_put_gauge(out, "archive_bytes", "The size of its files, on each keeper.",
                         (double)archive->bytes);
    exposition_put_gauge(out, "archive_files", "The number of those files.", archive->files);
    exposition_put_gauge(out, "archive_unfiled_bytes", "What waits to be written to files.",
                         (double)archive->unfiled_bytes);
    exposition_put_gauge(out, "archive_deletes",
                         "Deletes that have yet to be cut out of the files.", archive->deletes);
    exposition_put_gauge(out, "archive_gaps", "Spans that no keeper in the job has whole.",
                         (double)archive->n_gaps);
    exposition_put_family(out, "node_files_lacking", "gauge",
                          "The archive's files that a keeper has yet to fetch or to mend.");
    for (size_t i = 0; i < status->n_tree; i++)
        if (status->tree[i]->present && status->tree[i]->keeper)
            exposition_put_sample(out, "node_files_lacking", LABELS("node", status->tree[i]->name),
                                  status->tree[i]->files_lacking);
}

static void put_cluster(struct exchange *out, const Welford__Status *status)
{
    exposition_put_gauge(out, "series", "The series in the cluster.", (double)status->series);
    exposition_put_gauge(out, "series_cost", "What they count as under --max-series.",
                         (double)status->series_cost);
    exposition_put_gauge(out, "max_series", "The cluster's --max-series.",
                         (double)status->max_series);
    put_counter(out, "job_restarts_total", "The cluster's jobs before the running one.",
                epoch_generation(status->coverage->epoch));
    put_tree(out, status);
    if (status->archive)
        put_archive(out, status);
}

static void serve(struct exchange *exchange)
{
    struct arena *arena = &exchange->worker->reply_arena;
    const Welford__Status *status = status_describe(exchange->worker, arena);
    exchange->content_type = EXPOSITION_TYPE;
    put_node(exchange, status);
    put_sources(exchange, status);
    put_rounds(exchange, status);
    /* A node that has had no job would report an empty cluster in which every node is down. */
    if (coverage_has_epoch(status->coverage))
        put_cluster(exchange, status);
    arena_reset(arena);
    exchange_finish(exchange, MHD_HTTP_OK);
}

const struct route metrics_route = {"/metrics", ACCESS_READ, .open = parameters_refuse_all,
                                    .step = serve};
