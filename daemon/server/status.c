#include "daemon/server/status.h"

#include "daemon/base/system.h"
#include "daemon/query/coverage.h"
#include "daemon/query/extent.h"
#include "daemon/query/hosts.h"
#include "daemon/query/warnings.h"
#include "daemon/replica/cap.h"
#include "daemon/series/version.h"
#include "daemon/server/protocol.h"

struct intake_counts status_count_samples(const struct service *service)
{
    struct intake_counts counts = {0};
    for (unsigned i = 0; i < service->config->threads; i++) {
        counts.simd_samples += service->workers[i]->simd_samples;
        counts.scalar_samples += service->workers[i]->scalar_samples;
        counts.summaries += service->workers[i]->summaries;
        counts.future_timestamps += service->workers[i]->future_timestamps;
    }
    return counts;
}

static Welford__Store *describe_store(const struct service *service, struct arena *arena)
{
    struct store_status status;
    store_status(service->store, &status);
    Welford__Store *store = arena_message(arena, &welford__store__descriptor);
    store->id = status.id;
    store->durable = status.path != NULL;
    /* A protobuf string must be UTF-8, and a path need not be. */
    struct text path = text_of(status.path ? status.path : "");
    size_t capacity = TEXT_ESCAPED_SIZE(path.size);
    store->path = arena_alloc(arena, capacity);
    text_escape(path, store->path, capacity);
    store->journal_bytes = status.journal_bytes;
    store->commits = status.commits;
    store->error = arena_copy_string(arena, status.failing ? status.error.text : "");
    return store;
}

Welford__Source *status_add_source(Welford__Status *status, struct arena *arena)
{
    Welford__Source **sources = ARENA_ARRAY(arena, Welford__Source *, status->n_sources + 1);
    for (size_t i = 0; i < status->n_sources; i++)
        sources[i] = status->sources[i];
    Welford__Source *source = arena_message(arena, &welford__source__descriptor);
    source->age_seconds = NAN;
    sources[status->n_sources++] = source;
    status->sources = sources;
    return source;
}

Welford__Status *status_describe(struct worker *worker, struct arena *arena)
{
    struct service *service = worker->service;
    const struct snapshot *snapshot = worker->snapshot;
    int64_t now_us = clock_monotonic_us();
    Welford__Status *status = arena_message(arena, &welford__status__descriptor);
    status->coverage = coverage_describe(snapshot, coverage_life(snapshot), now_us, arena);
    status->node = (char *)service->seat->node;
    status->rank = snapshot->rank;
    status->cluster = (char *)service->seat->cluster;
    status->version = (char *)release_version;
    status->n_tree = coverage_list_nodes(snapshot, arena, &status->tree);
    status->archive = extent_describe(snapshot, arena);
    status->n_warnings = warnings_list(snapshot, status->archive, arena, &status->warnings);
    const struct reloadable *in_force = &worker->in_force;
    hosts_describe(snapshot, (struct own_host){status->node, in_force->condition}, arena, status);
    status->certificate_ends_unix = in_force->identity ? in_force->identity->ends_unix : 0;
    status->series = snapshot->series_count;
    status->series_cost = cap_used(snapshot);
    status->max_series = snapshot->max_series;
    status->interval_seconds = (double)snapshot->interval_ms / 1e3;
    status->history_seconds = (double)tiers_reach_ms(&snapshot->history.grid.tiers) / 1e3;
    const struct history *history = &snapshot->history;
    /* Dated samples make buckets before the cluster's first start. */
    int64_t first_ms =
        int64_min(history->bucket_count ? history->buckets[0].span.from_ms : INT64_MAX,
                  history->grid.began_ms);
    int64_t held_ms = int64_max(history_held_from_ms(history), first_ms);
    status->history_from_unix_ms =
        snapshot_unix_ms(snapshot, int64_min(held_ms, snapshot->clock_ms));
    status->history_bytes = history_bytes(&snapshot->history);
    status->expire_seconds = (double)snapshot->expire_ms / 1e3;

    status->uptime_seconds = (double)(now_us - service->started_us) / 1e6;
    status->round_seconds = (double)snapshot->round_us / 1e6;
    cluster_count_traffic(service->cluster, &status->tree_messages, &status->tree_bytes);
    status->threads = service->config->threads;
    status->connections = service->connections;
    status->fold = (char *)service->config->fold->name;
    struct intake_counts counts = status_count_samples(service);
    status->simd_samples = counts.simd_samples;
    status->scalar_samples = counts.scalar_samples;
    status->summaries = counts.summaries;
    status->future_timestamps = counts.future_timestamps;
    feeding_describe(&service->feeding, status);
    PROTOCOLS_CALL(service, describe, service, status, arena); /* they may add refusals */
    status->n_refused = refusals_encode(&service->refusals, arena, &status->refused);
    status->store = describe_store(service, arena);
    return status;
}
