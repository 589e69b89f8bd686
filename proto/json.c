#include "proto/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include <jansson.h>

#include "proto/coverage.h"
#include "proto/key.h"
#include "proto/number.h"
#include "proto/spread.h"
#include "proto/statistic.h"

/* jansson quotes the strings. It cannot stream, nor print a double in its shortest form. */

bool json_flush(struct json_writer *json)
{
    if (!json->failed && json->used > 0)
        json->failed = !json->sink(json->buffer, json->used, json->context);
    json->used = 0;
    return !json->failed;
}

static int write_bytes(const char *data, size_t size, void *context)
{
    struct json_writer *json = context;
    while (size > 0) {
        if (json->used == sizeof json->buffer)
            json_flush(json);
        size_t free_bytes = sizeof json->buffer - json->used,
               part = size < free_bytes ? size : free_bytes;
        memcpy(json->buffer + json->used, data, part);
        json->used += part;
        data += part;
        size -= part;
    }
    return 0;
}

static void write_plain(struct json_writer *json, const char *text)
{
    write_bytes(text, strlen(text), json);
}

static void write_quoted(struct json_writer *json, struct text text)
{
    char escaped[KEY_MAX_BYTES];
    if (text_fault(text))
        text = text_of(text_escape(text, escaped, sizeof escaped));
    json_t *string = json_stringn_nocheck(text.data, text.size);
    if (!string || json_dump_callback(string, write_bytes, json, JSON_ENCODE_ANY) != 0)
        json->failed = true;
    json_decref(string);
}

static void begin_member(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        write_plain(json, ", ");
    json->needs_comma = true;
    if (key) {
        write_plain(json, "\"");
        write_plain(json, key);
        write_plain(json, "\": ");
    }
}

static void put_plain(struct json_writer *json, const char *key, const char *text)
{
    begin_member(json, key);
    write_plain(json, text);
}

void json_open_object(struct json_writer *json, const char *key)
{
    put_plain(json, key, "{");
    json->needs_comma = false;
}

void json_close_object(struct json_writer *json)
{
    write_plain(json, "}");
    json->needs_comma = true;
}

void json_open_list(struct json_writer *json, const char *key)
{
    put_plain(json, key, "[");
    json->needs_comma = false;
}

void json_close_list(struct json_writer *json)
{
    write_plain(json, "]");
    json->needs_comma = true;
}

void json_start(struct json_writer *json, json_sink_fn *sink, void *context)
{
    *json = (struct json_writer){.sink = sink, .context = context};
    json_open_object(json, NULL);
}

bool json_finish(struct json_writer *json)
{
    write_plain(json, "}\n");
    return json_flush(json);
}

void json_put_null(struct json_writer *json, const char *key)
{
    put_plain(json, key, "null");
}

void json_put_bool(struct json_writer *json, const char *key, bool value)
{
    put_plain(json, key, value ? "true" : "false");
}

void json_put_count(struct json_writer *json, const char *key, uint64_t value)
{
    char text[NUMBER_TEXT_SIZE];
    snprintf(text, sizeof text, "%" PRIu64, value);
    put_plain(json, key, text);
}

void json_put_number(struct json_writer *json, const char *key, double value)
{
    char text[NUMBER_TEXT_SIZE];
    put_plain(json, key, isfinite(value) ? number_format(value, text) : "null");
}

void json_put_text(struct json_writer *json, const char *key, struct text value)
{
    begin_member(json, key);
    write_quoted(json, value);
}

void json_put_string(struct json_writer *json, const char *key, const char *value)
{
    json_put_text(json, key, text_of(value));
}

static void put_string_or_null(struct json_writer *json, const char *key, const char *value)
{
    if (*value)
        json_put_string(json, key, value);
    else
        json_put_null(json, key);
}

static void put_strings(struct json_writer *json, const char *key, char *const *strings,
                        size_t count)
{
    json_open_list(json, key);
    for (size_t i = 0; i < count; i++)
        json_put_string(json, NULL, strings[i]);
    json_close_list(json);
}

const char *json_format_time(int64_t unix_ms, char out[JSON_TIME_SIZE])
{
    int ms = (int)(unix_ms % 1000);
    time_t seconds = unix_ms / 1000 - (ms < 0);
    struct tm utc = {0};
    gmtime_r(&seconds, &utc);
    size_t size = strftime(out, JSON_TIME_SIZE, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(out + size, JSON_TIME_SIZE - size, ".%03dZ", (ms + 1000) % 1000);
    return out;
}

/* A message that is left out of a reply stands for one with every field at its default. */
static const Welford__Coverage no_coverage = WELFORD__COVERAGE__INIT;
static const Welford__Store no_store = WELFORD__STORE__INIT;

void json_put_coverage(struct json_writer *json, const Welford__Coverage *coverage)
{
    json_put_count(json, "epoch", coverage->epoch);
    json_put_number(json, "age_seconds", coverage->age_seconds);
    json_put_bool(json, "stale", coverage->stale);
    json_open_object(json, "nodes");
    json_put_count(json, "reporting", coverage->nodes_reporting);
    json_put_count(json, "expected", coverage->nodes_expected);
    json_close_object(json);
    put_strings(json, "absent", coverage->absent, coverage->n_absent);
    put_strings(json, "late", coverage->late, coverage->n_late);
}

static void put_time(struct json_writer *json, const char *key, int64_t unix_ms)
{
    json_put_string(json, key, json_format_time(unix_ms, (char[JSON_TIME_SIZE]){0}));
}

static void put_time_or_null(struct json_writer *json, const char *key, int64_t unix_ms)
{
    if (unix_ms != 0)
        put_time(json, key, unix_ms);
    else
        json_put_null(json, key);
}

static void put_span(struct json_writer *json, int64_t from_unix_ms, int64_t to_unix_ms)
{
    put_time(json, "from", from_unix_ms);
    put_time(json, "to", to_unix_ms);
}

void json_put_gaps(struct json_writer *json, Welford__Span *const *gaps, size_t count)
{
    json_open_list(json, "gaps");
    for (size_t i = 0; i < count; i++) {
        json_open_object(json, NULL);
        put_span(json, gaps[i]->from_unix_ms, gaps[i]->to_unix_ms);
        json_close_object(json);
    }
    json_close_list(json);
}

static void put_window(struct json_writer *json, const Welford__Coverage *coverage)
{
    json_open_object(json, "window");
    put_span(json, coverage->from_unix_ms, coverage->to_unix_ms);
    json_put_number(json, "seconds",
                    ((double)coverage->to_unix_ms - (double)coverage->from_unix_ms) / 1000);
    json_put_number(json, "covered", coverage_share(coverage));
    if (coverage->window_ms > 0)
        json_put_number(json, "requested_seconds", (double)coverage->window_ms / 1000);
    if (coverage->asked_from_unix_ms != 0)
        put_time(json, "requested_from", coverage->asked_from_unix_ms);
    if (coverage->asked_to_unix_ms != 0)
        put_time(json, "requested_to", coverage->asked_to_unix_ms);
    if (coverage->step_ms > 0)
        json_put_number(json, "step_seconds", (double)coverage->step_ms / 1000);
    if (coverage->window_ms > 0 || coverage->asked_from_unix_ms != 0 ||
        coverage->asked_to_unix_ms != 0 || coverage->clipped || coverage->n_gaps > 0) {
        json_put_bool(json, "clipped", coverage->clipped);
        json_put_bool(json, "no_keeper", coverage->no_keeper);
        json_put_gaps(json, coverage->gaps, coverage->n_gaps);
    }
    json_close_object(json);
}

static void put_difference(struct json_writer *json, const Welford__Difference *difference)
{
    if (!difference) {
        json_put_null(json, "difference");
        return;
    }
    json_open_object(json, "difference");
    json_put_number(json, "size", difference->size);
    json_put_number(json, "standard_error", difference->standard_error);
    if (isnan(difference->standard_error))
        json_put_null(json, "beyond_noise");
    else
        json_put_bool(json, "beyond_noise", difference->beyond_noise);
    json_close_object(json);
}

static void put_comparison(struct json_writer *json, const Welford__Comparison *comparison)
{
    json_open_object(json, "comparison");
    json_put_string(json, "stat",
                    comparison_names_statistic(comparison) ? comparison->stat : "mean");
    json_put_count(json, "groups", comparison->groups);
    json_put_count(json, "unknown_groups", comparison->unknown_groups);
    json_put_count(json, "left_out", comparison->left_out);
    json_put_bool(json, "too_few", comparison->too_few);
    json_put_number(json, "median", comparison->median);
    json_put_number(json, "scale", comparison->scale);
    json_put_number(json, "min_effect", comparison->min_effect);
    json_put_count(json, "odd_groups", comparison->odd_groups);
    json_put_count(json, "slight_groups", comparison->slight_groups);
    json_put_count(json, "apart_groups", comparison->apart_groups);
    json_put_count(json, "populations", comparison->populations);
    put_difference(json, comparison->difference);
    json_close_object(json);
    json_open_object(json, "anova");
    json_put_number(json, "between_ss", comparison->between_ss);
    json_put_number(json, "within_ss", comparison->within_ss);
    json_put_number(json, "f", comparison->f);
    json_close_object(json);
}

static void begin_answer(struct json_writer *json, const Welford__Answer *first_page)
{
    const Welford__Coverage *coverage = first_page->coverage ? first_page->coverage : &no_coverage;
    json_put_coverage(json, coverage);
    put_window(json, coverage);
    if (first_page->comparison)
        put_comparison(json, first_page->comparison);
    json_open_list(json, "series");
    json->in_answer = true;
    json->in_comparison = first_page->comparison != NULL;
    json->has_values = comparison_names_statistic(first_page->comparison);
}

static const Welford__Figures no_figures = {
    .rate = NAN, .count_rate = NAN, .last_sum = NAN, .distinct = NAN};

static void put_quantiles(struct json_writer *json, const Welford__Figures *figures)
{
    if (figures->n_values == 0) {
        json_put_null(json, "quantiles");
        return;
    }
    json_open_object(json, "quantiles");
    for (size_t i = 0; i < figures->n_quantiles && i < figures->n_values; i++)
        json_put_number(json, number_format(figures->quantiles[i], (char[NUMBER_TEXT_SIZE]){0}),
                        figures->values[i]);
    json_close_object(json);
}

static void put_figures(struct json_writer *json, const Welford__Figures *figures)
{
    json_put_number(json, "rate", figures->rate);
    json_put_number(json, "count_rate", figures->count_rate);
    json_put_number(json, "last_sum", figures->last_sum);
    json_put_number(json, "distinct", figures->distinct);
    put_quantiles(json, figures);
    json_put_number(json, "quantiles_covered", figures_covered(figures));
    json_put_number(json, "quantiles_error", figures_error(figures));
}

static void put_histogram(struct json_writer *json, const Welford__Histogram *histogram)
{
    if (!histogram) {
        json_put_null(json, "histogram");
        return;
    }
    json_open_list(json, "histogram");
    for (size_t i = 0; i < histogram_size(histogram); i++) {
        json_open_object(json, NULL);
        json_put_number(json, "from", histogram->lows[i]);
        json_put_number(json, "to", histogram->highs[i]);
        json_put_number(json, "count", histogram->counts[i]);
        json_close_object(json);
    }
    json_close_list(json);
}

static void put_buckets(struct json_writer *json, Welford__Bucket *const *buckets, size_t count)
{
    json_open_list(json, "buckets");
    for (size_t i = 0; i < count; i++) {
        const Welford__Bucket *bucket = buckets[i];
        json_open_object(json, NULL);
        put_span(json, bucket->from_unix_ms, bucket->to_unix_ms);
        json_put_number(json, "count", bucket->count);
        json_put_number(json, "sum", statistics_of_bucket(bucket).sum);
        json_put_number(json, "mean", bucket->mean);
        json_put_number(json, "stddev", spread_of(bucket->count, bucket->m2).stddev);
        json_put_number(json, "min", bucket->min);
        json_put_number(json, "max", bucket->max);
        put_figures(json, bucket->figures ? bucket->figures : &no_figures);
        json_close_object(json);
    }
    json_close_list(json);
}

static void put_series(struct json_writer *json, const Welford__Statistics *series)
{
    struct spread spread = spread_of(series->count, series->m2);
    const Welford__Figures *figures = series->figures ? series->figures : &no_figures;
    json_open_object(json, NULL);
    json_put_text(json, "name", text_of_bytes(series->name));
    json_open_object(json, "tags");
    for (size_t i = 0; i < series->n_tags; i++) {
        json_put_text(json, NULL, text_of_bytes(series->tags[i]->key));
        write_plain(json, ": ");
        write_quoted(json, text_of_bytes(series->tags[i]->value));
    }
    json_close_object(json);
    json_put_number(json, "count", series->count);
    json_put_number(json, "sum", series->sum);
    json_put_number(json, "mean", series->mean);
    json_put_number(json, "variance", spread.variance);
    json_put_number(json, "stddev", spread.stddev);
    json_put_number(json, "sample_variance", spread.sample_variance);
    json_put_number(json, "sample_stddev", spread.sample_stddev);
    json_put_number(json, "m2", series->m2);
    json_put_number(json, "min", series->min);
    json_put_number(json, "max", series->max);
    json_put_number(json, "last", series->last);
    put_figures(json, figures);
    if (json->with_histograms)
        put_histogram(json, figures->histogram);
    if (json->in_comparison) {
        json_put_number(json, "value", json->has_values ? series->value : series->mean);
        json_put_number(json, "score", series->score);
        json_put_bool(json, "odd", series->odd);
        json_put_bool(json, "slight", series->slight);
        json_put_bool(json, "apart", series->apart);
    }
    if (series->n_buckets > 0)
        put_buckets(json, series->buckets, series->n_buckets);
    json_close_object(json);
}

void json_put_page(struct json_writer *json, const Welford__Answer *page)
{
    if (!json->in_answer)
        begin_answer(json, page);
    for (size_t i = 0; i < page->n_series && !json->failed; i++)
        put_series(json, page->series[i]);
    if (!page->more)
        json_end_answer(json);
}

void json_end_answer(struct json_writer *json)
{
    if (json->in_answer)
        json_close_list(json);
    json->in_answer = false;
}

static void put_node(struct json_writer *json, const Welford__Node *node, bool late)
{
    json_open_object(json, NULL);
    json_put_string(json, "name", node->name);
    json_put_bool(json, "present", node->present);
    json_put_bool(json, "voter", node->voter);
    json_put_bool(json, "late", late);
    if (node->present) {
        json_put_count(json, "rank", node->rank);
        json_put_number(json, "parent", node->parent < 0 ? NAN : (double)node->parent);
        json_put_bool(json, "durable", node->durable);
        json_put_bool(json, "keeper", node->keeper);
        json_put_bool(json, "disk_failing", node->disk_failing);
        json_put_count(json, "files_lacking", node->files_lacking);
        json_put_count(json, "samples", node->samples);
        json_put_count(json, "refused", node->refused);
    }
    json_close_object(json);
}

static void put_refusals(struct json_writer *json, Welford__Refusal *const *refusals, size_t count)
{
    char name[REASON_NAME_SIZE];
    json_open_object(json, "refused");
    for (size_t i = 0; i < count; i++)
        json_put_count(json, reason_name(refusals[i]->reason, name), refusals[i]->count);
    json_close_object(json);
    json_open_object(json, "refused_messages");
    for (size_t i = 0; i < count; i++)
        json_put_string(json, reason_name(refusals[i]->reason, name), refusals[i]->message);
    json_close_object(json);
}

static void put_store(struct json_writer *json, const Welford__Store *store)
{
    /* As a number, the id would lose bits in readers that hold doubles. */
    char id[17];
    snprintf(id, sizeof id, "%016" PRIx64, store->id);
    json_open_object(json, "store");
    json_put_string(json, "id", id);
    json_put_bool(json, "durable", store->durable);
    put_string_or_null(json, "path", store->path);
    json_put_count(json, "journal_bytes", store->journal_bytes);
    json_put_count(json, "commits", store->commits);
    put_string_or_null(json, "error", store->error);
    json_close_object(json);
}

static void put_statsd(struct json_writer *json, const Welford__Statsd *statsd)
{
    char name[REASON_NAME_SIZE];
    json_open_object(json, "statsd");
    put_string_or_null(json, "address", statsd->address);
    json_put_count(json, "dropped_datagrams", statsd->dropped_datagrams);
    json_open_list(json, "bad_lines");
    for (size_t i = 0; i < statsd->n_bad_lines; i++) {
        const Welford__BadLine *bad = statsd->bad_lines[i];
        json_open_object(json, NULL);
        json_put_string(json, "line", bad->line);
        json_put_string(json, "sender", bad->sender);
        json_put_string(json, "reason", reason_name(bad->reason, name));
        json_put_string(json, "message", bad->message);
        json_close_object(json);
    }
    json_close_list(json);
    json_close_object(json);
}

static void put_sources(struct json_writer *json, Welford__Source *const *sources, size_t count)
{
    json_open_list(json, "sources");
    for (size_t i = 0; i < count; i++) {
        json_open_object(json, NULL);
        json_put_string(json, "kind", sources[i]->kind);
        put_string_or_null(json, "target", sources[i]->target);
        put_string_or_null(json, "error", sources[i]->error);
        json_put_count(json, "points", sources[i]->points);
        json_put_number(json, "age_seconds", sources[i]->age_seconds);
        json_close_object(json);
    }
    json_close_list(json);
}

static void put_top_names(struct json_writer *json, Welford__Name *const *names, size_t count)
{
    json_open_list(json, "top_names");
    for (size_t i = 0; i < count; i++) {
        json_open_object(json, NULL);
        json_put_text(json, "name", text_of_bytes(names[i]->name));
        json_put_count(json, "series", names[i]->series);
        json_close_object(json);
    }
    json_close_list(json);
}

static void put_archive(struct json_writer *json, const Welford__Archive *archive)
{
    if (!archive) {
        json_put_null(json, "archive");
        return;
    }
    json_open_object(json, "archive");
    json_put_number(json, "seconds", archive->seconds);
    put_time_or_null(json, "from", archive->from_unix_ms);
    json_put_count(json, "bytes", archive->bytes);
    json_put_count(json, "files", archive->files);
    json_put_count(json, "unfiled_bytes", archive->unfiled_bytes);
    json_put_count(json, "deletes", archive->deletes);
    json_put_gaps(json, archive->gaps, archive->n_gaps);
    json_close_object(json);
}

void json_put_status(struct json_writer *json, const Welford__Status *status)
{
    const Welford__Coverage *coverage = status->coverage ? status->coverage : &no_coverage;
    json_put_coverage(json, coverage);
    put_strings(json, "warnings", status->warnings, status->n_warnings);
    put_strings(json, "differences", status->differences, status->n_differences);
    json_put_string(json, "node", status->node);
    json_put_count(json, "rank", status->rank);
    json_put_string(json, "cluster", status->cluster);
    json_put_string(json, "version", status->version);
    json_open_list(json, "tree");
    for (size_t i = 0; i < status->n_tree; i++)
        put_node(json, status->tree[i], coverage_names_late(coverage, status->tree[i]->name));
    json_close_list(json);
    json_put_string(json, "fold", status->fold);
    json_put_count(json, "simd_samples", status->simd_samples);
    json_put_count(json, "scalar_samples", status->scalar_samples);
    json_put_count(json, "summaries", status->summaries);
    json_put_count(json, "future_timestamps", status->future_timestamps);
    json_put_count(json, "baselines", status->baselines);
    json_put_count(json, "repeated_points", status->repeated_points);
    json_put_count(json, "non_numeric_points", status->non_numeric_points);
    put_sources(json, status->sources, status->n_sources);
    json_put_count(json, "series", status->series);
    json_put_count(json, "series_cost", status->series_cost);
    json_put_count(json, "max_series", status->max_series);
    put_top_names(json, status->top_names, status->n_top_names);
    json_put_number(json, "history_seconds", status->history_seconds);
    put_time_or_null(json, "history_from", status->history_from_unix_ms);
    json_put_count(json, "history_bytes", status->history_bytes);
    put_archive(json, status->archive);
    json_put_number(json, "expire_seconds", status->expire_seconds);
    json_put_count(json, "threads", status->threads);
    json_put_count(json, "connections", status->connections);
    json_put_number(json, "interval_seconds", status->interval_seconds);
    json_put_number(json, "round_seconds", status->round_seconds);
    json_put_count(json, "tree_messages", status->tree_messages);
    json_put_count(json, "tree_bytes", status->tree_bytes);
    json_put_number(json, "uptime_seconds", status->uptime_seconds);
    json_put_count(json, "certificate_ends_unix", (uint64_t)status->certificate_ends_unix);
    put_refusals(json, status->refused, status->n_refused);
    put_store(json, status->store ? status->store : &no_store);
    if (status->statsd)
        put_statsd(json, status->statsd);
}

void json_put_error(struct json_writer *json, const struct error *error)
{
    char name[REASON_NAME_SIZE];
    json_open_object(json, "error");
    json_put_string(json, "reason", reason_name(error->reason, name));
    json_put_string(json, "message", error->text);
    json_close_object(json);
}
