#include "proto/answer_csv.h"

#include <math.h>

#include <unictype.h>
#include <unistr.h>

#include "proto/key.h"
#include "proto/number.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define TAG_PREFIX "tag."

static const char *const span_titles[] = {"from_utc", "to_utc", "seconds"};
static const char *const verdict_titles[] = {"value", "score", "odd", "slight", "apart"};
static const char *const sketch_titles[] = {"quantiles_covered", "quantiles_error"};
#define NAME_TITLE "name"

/* ---- Cells ---- */

static void write_bytes(struct csv_writer *csv, const char *data, size_t size)
{
    if (!csv->failed && size > 0)
        csv->failed = !csv->sink(data, size, csv->context);
}

static void write_plain(struct csv_writer *csv, const char *text)
{
    write_bytes(csv, text, strlen(text));
}

static void put_plain(struct csv_writer *csv, const char *text)
{
    write_plain(csv, csv->needs_comma ? "," : "");
    write_plain(csv, text);
    csv->needs_comma = true;
}

static void end_row(struct csv_writer *csv)
{
    write_plain(csv, "\r\n");
    csv->needs_comma = false;
}

static void put_number(struct csv_writer *csv, double value)
{
    put_plain(csv, isfinite(value) ? number_format(value, (char[NUMBER_TEXT_SIZE]){0}) : "");
}

/* Spreadsheets take a time with a T or a zone for text, so the column's title has the zone. */
static void put_time(struct csv_writer *csv, int64_t unix_ms)
{
    char text[JSON_TIME_SIZE];
    json_format_time(unix_ms, text);
    *strchrnul(text, 'T') = ' ';
    *strchrnul(text, csv->has_fractions ? 'Z' : '.') = '\0';
    put_plain(csv, text);
}

/* Whether a spreadsheet could take a cell that starts at `at` for a formula. It may drop blanks and
 * quotes first. An apostrophe counts too, so that the one that we add can be told from a user's. */
static bool opens_formula(const char *at, const char *end)
{
    static const ucs4_t signs[] = {'=',    '+',    '-',    '@',    '\'',   0xff1d, 0xff0b,
                                   0xff0d, 0xff20, 0xfe66, 0xfe62, 0xfe63, 0xfe6b};
    while (at < end) {
        ucs4_t character;
        at += u8_mbtouc(&character, (const uint8_t *)at, (size_t)(end - at));
        if (u32_chr(signs, COUNT_OF(signs), character))
            return true;
        if (character != '"' && !uc_is_property_white_space(character) &&
            !uc_is_property_default_ignorable_code_point(character))
            break;
    }
    return false;
}

static bool is_negative_number(struct text text)
{
    double value;
    return text_opens_with(text, "-") && number_parse(text.data, text.size, &value) &&
           isfinite(value);
}

/* An apostrophe keeps a formula from running. In many countries a spreadsheet splits a row at
 * semicolons, whatever our quotes say, so a cell can also start after one of those. */
static void put_text(struct csv_writer *csv, const char *prefix, struct text text)
{
    char escaped[KEY_MAX_BYTES];
    if (text_fault(text))
        text = text_of(text_escape(text, escaped, sizeof escaped));
    const char *end = text.data + text.size, *unwritten = text.data;
    bool is_quoted = false, starts_cell = !*prefix && !is_negative_number(text);
    for (const char *at = text.data; at < end; at++)
        is_quoted |= *at == ',' || *at == '"' || *at == ';' || *at == ' ';
    put_plain(csv, is_quoted ? "\"" : "");
    write_plain(csv, prefix);
    for (const char *at = text.data; at < end; starts_cell = *at++ == ';') {
        bool needs_apostrophe = starts_cell && opens_formula(at, end);
        if (!needs_apostrophe && *at != '"')
            continue;
        write_bytes(csv, unwritten, (size_t)(at - unwritten));
        write_plain(csv, needs_apostrophe ? "'" : "");
        write_plain(csv, *at == '"' ? "\"" : "");
        unwritten = at;
    }
    write_bytes(csv, unwritten, (size_t)(end - unwritten));
    write_plain(csv, is_quoted ? "\"" : "");
}

/* ---- The survey ---- */

void csv_start(struct csv_writer *csv, const Welford__Query *query, json_sink_fn *sink,
               void *context)
{
    static const double usual[] = {QUANTILES_DEFAULT};
    *csv = (struct csv_writer){sink, context, .is_timeline = query->timeline || query->step_ms};
    const double *quantiles = query->n_quantiles ? query->quantiles : usual;
    for (size_t i = 0; i < (query->n_quantiles ? query->n_quantiles : COUNT_OF(usual)); i++)
        quantiles_add(&csv->quantiles, quantiles[i], &(struct error){0});
}

static bool add_key(struct csv_writer *csv, struct text key, struct error *error)
{
    size_t at = 0;
    while (at < csv->key_count && text_compare(csv->keys[at], key) < 0)
        at++;
    if (at < csv->key_count && text_equal(csv->keys[at], key))
        return true;
    if (csv->key_count == CSV_MAX_TAGS || key.size > CSV_MAX_TAG_BYTES - csv->key_bytes)
        return error_set(error, REASON(BAD_REQUEST),
                         "CSV has columns for up to %d different tags, with keys of %d KiB in all, "
                         "and these series have more: select fewer, or ask for JSON",
                         CSV_MAX_TAGS, CSV_MAX_TAG_BYTES >> 10);
    memmove(csv->keys + at + 1, csv->keys + at, (csv->key_count++ - at) * sizeof *csv->keys);
    csv->keys[at] =
        (struct text){memcpy(csv->key_store + csv->key_bytes, key.data, key.size), key.size};
    csv->key_bytes += key.size;
    return true;
}

static void survey_span(struct csv_writer *csv, int64_t from_unix_ms, int64_t to_unix_ms)
{
    csv->has_fractions |= from_unix_ms % 1000 != 0 || to_unix_ms % 1000 != 0;
}

bool csv_survey(struct csv_writer *csv, const Welford__Answer *page, struct error *error)
{
    if (page->coverage && !csv->is_timeline)
        survey_span(csv, page->coverage->from_unix_ms, page->coverage->to_unix_ms);
    for (size_t i = 0; i < page->n_series; i++) {
        const Welford__Statistics *series = page->series[i];
        for (size_t tag = 0; tag < series->n_tags; tag++)
            if (!add_key(csv, text_of_bytes(series->tags[tag]->key), error))
                return false;
        for (size_t at = 0; at < series->n_buckets; at++)
            survey_span(csv, series->buckets[at]->from_unix_ms, series->buckets[at]->to_unix_ms);
    }
    return true;
}

/* ---- Rows ---- */

static bool is_among(struct text key, const char *const *titles, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(key, text_of(titles[i])))
            return true;
    return false;
}

/* Whether a tag's key could be the title of another column, in any kind of answer. */
static bool is_taken(struct text key)
{
    struct statistic statistic;
    struct error error;
    return text_equal(key, text_of(NAME_TITLE)) ||
           is_among(key, sketch_titles, COUNT_OF(sketch_titles)) ||
           is_among(key, span_titles, COUNT_OF(span_titles)) ||
           is_among(key, verdict_titles, COUNT_OF(verdict_titles)) ||
           statistic_parse(key, &statistic, &error) || text_opens_with(key, TAG_PREFIX);
}

/* Returns the statistics that have a column. A bucket has no `last`. */
static size_t list_statistics(const struct csv_writer *csv,
                              struct statistic out[STATISTIC_QUANTILE + QUANTILES_MAX])
{
    size_t count = 0;
    for (enum statistic_kind kind = 0; kind < STATISTIC_QUANTILE; kind++)
        if (kind != STATISTIC_LAST || !csv->is_timeline)
            out[count++] = (struct statistic){.kind = kind};
    for (size_t i = 0; i < csv->quantiles.count; i++)
        out[count++] = (struct statistic){STATISTIC_QUANTILE, csv->quantiles.items[i]};
    return count;
}

static void put_header(struct csv_writer *csv)
{
    struct statistic statistics[STATISTIC_QUANTILE + QUANTILES_MAX];
    put_plain(csv, NAME_TITLE);
    for (size_t i = 0; i < csv->key_count; i++)
        put_text(csv, is_taken(csv->keys[i]) ? TAG_PREFIX : "", csv->keys[i]);
    for (size_t i = 0; i < COUNT_OF(span_titles); i++)
        put_plain(csv, span_titles[i]);
    for (size_t i = 0, count = list_statistics(csv, statistics); i < count; i++)
        put_plain(csv, statistic_name(statistics[i], (char[STATISTIC_NAME_SIZE]){0}));
    for (size_t i = 0; i < COUNT_OF(sketch_titles); i++)
        put_plain(csv, sketch_titles[i]);
    for (size_t i = 0; csv->in_comparison && i < COUNT_OF(verdict_titles); i++)
        put_plain(csv, verdict_titles[i]);
    end_row(csv);
}

static struct text find_value(const Welford__Statistics *series, struct text key)
{
    for (size_t i = 0; i < series->n_tags; i++)
        if (text_equal(text_of_bytes(series->tags[i]->key), key))
            return text_of_bytes(series->tags[i]->value);
    return text_of("");
}

/* `part` is the series itself, or one of its buckets. */
static void put_row(struct csv_writer *csv, const Welford__Statistics *series,
                    const Welford__Statistics *part, int64_t from_unix_ms, int64_t to_unix_ms)
{
    struct statistic statistics[STATISTIC_QUANTILE + QUANTILES_MAX];
    put_text(csv, "", text_of_bytes(series->name));
    for (size_t i = 0; i < csv->key_count; i++)
        put_text(csv, "", find_value(series, csv->keys[i]));
    put_time(csv, from_unix_ms);
    put_time(csv, to_unix_ms);
    put_number(csv, ((double)to_unix_ms - (double)from_unix_ms) / 1000);
    for (size_t i = 0, count = list_statistics(csv, statistics); i < count; i++)
        put_number(csv, statistic_of(part, statistics[i]));
    put_number(csv, figures_covered(part->figures));
    put_number(csv, figures_error(part->figures));
    if (csv->in_comparison) {
        put_number(csv, csv->has_values ? series->value : series->mean);
        put_number(csv, series->score);
        put_plain(csv, series->odd ? "true" : "false");
        put_plain(csv, series->slight ? "true" : "false");
        put_plain(csv, series->apart ? "true" : "false");
    }
    end_row(csv);
}

void csv_put_page(struct csv_writer *csv, const Welford__Answer *page)
{
    if (page->coverage) {
        csv->from_unix_ms = page->coverage->from_unix_ms;
        csv->to_unix_ms = page->coverage->to_unix_ms;
        csv->in_comparison = page->comparison != NULL;
        csv->has_values = comparison_names_statistic(page->comparison);
        put_header(csv);
    }
    for (size_t i = 0; i < page->n_series && !csv->failed; i++) {
        const Welford__Statistics *series = page->series[i];
        if (!csv->is_timeline)
            put_row(csv, series, series, csv->from_unix_ms, csv->to_unix_ms);
        for (size_t at = 0; at < series->n_buckets; at++) {
            const Welford__Bucket *bucket = series->buckets[at];
            Welford__Statistics part = statistics_of_bucket(bucket);
            put_row(csv, series, &part, bucket->from_unix_ms, bucket->to_unix_ms);
        }
    }
}
