#include "client/cli/listing.h"

#include <inttypes.h>

#include "client/cli/export.h"
#include "client/cli/output.h"
#include "client/cli/screen.h"
#include "client/cli/selection.h"
#include "client/cli/sheet.h"
#include "proto/coverage.h"
#include "proto/duration.h"
#include "proto/instant.h"

static void warn_of_span(FILE *out, const Welford__Coverage *coverage)
{
    if (!coverage_has_epoch(coverage))
        return;
    if (coverage_share(coverage) < 1)
        fprintf(out, "GAPS: %s of the nodes' time is covered, so samples may be missing.\n",
                figure_share(coverage_share(coverage), FIGURE));
    output_gaps(out, coverage->gaps, coverage->n_gaps);
    if (coverage->no_keeper)
        fputs("CLIPPED: no keeper is in reach, so this is only what the node itself holds.\n", out);
    else if (coverage->clipped && (coverage->asked_to_unix_ms || !coverage->window_ms))
        fputs("CLIPPED: the span begins before the cluster did, or before what it keeps.\n", out);
    else if (coverage->clipped)
        fprintf(out, "CLIPPED: the window of %s is longer than the history kept so far.\n",
                duration_format(coverage->window_ms, (char[DURATION_TEXT_SIZE]){0}));
}

void listing_heading(FILE *out, const Welford__Answer *page)
{
    const Welford__Coverage *coverage = page->coverage;
    if (!coverage)
        return;
    output_coverage(out, coverage);
    warn_of_span(out, coverage);
    if (!coverage_has_epoch(coverage) || (page->n_series == 0 && !page->more))
        return;
    const char *length = figure_seconds(
        ((double)coverage->to_unix_ms - (double)coverage->from_unix_ms) / 1000, FIGURE);
    if (coverage->asked_from_unix_ms || coverage->asked_to_unix_ms || coverage->step_ms)
        fprintf(out, "Covers %s (%s).\n",
                instant_format_span(coverage->from_unix_ms, coverage->to_unix_ms,
                                    (char[SPAN_TEXT_SIZE]){0}),
                length);
    else
        fprintf(out, "Covers the %s since %s.\n", length,
                json_format_time(coverage->from_unix_ms, (char[JSON_TIME_SIZE]){0}));
    fputs("Variance and stddev divide by the count.\n\n", out);
}

void listing_left_out(FILE *out, const Welford__Comparison *comparison, const char *statistic)
{
    if (comparison->unknown_groups > 0)
        fprintf(out, "LEFT OUT: %" PRIu64 " group%s whose %s is not known.\n",
                comparison->unknown_groups, plural(comparison->unknown_groups),
                TEXT_EXCERPT(text_of(statistic)));
    if (comparison->left_out > 0)
        fprintf(out, "LEFT OUT: %" PRIu64 " series without a tag of --by.\n", comparison->left_out);
}

static struct sheet sheet;
static struct export export;

static void print_series(struct listing *listing, const Welford__Answer *page)
{
    (void)listing;
    for (size_t i = 0; i < page->n_series && output_is_open(); i++)
        sheet_add(&sheet, page->series[i]);
}

static void note_tags(struct listing *listing, const Welford__Statistics *series)
{
    for (size_t by = 0; by < listing->query->n_by; by++)
        for (size_t i = 0; i < series->n_tags && !listing->has_by[by]; i++)
            listing->has_by[by] = text_equal(text_of_bytes(series->tags[i]->key),
                                             text_of_bytes(listing->query->by[by]));
}

/* CSV has no place for what an answer lacks, so that goes to standard error. */
static bool export_page(const Welford__Answer *page, struct error *error)
{
    if (page->coverage) {
        output_epoch_warnings(stderr, page->coverage);
        warn_of_span(stderr, page->coverage);
    }
    if (page->comparison)
        listing_left_out(stderr, page->comparison, page->comparison->stat);
    return export_add(&export, page, error);
}

static bool take_page(const Welford__Reply *reply, void *context)
{
    struct listing *listing = context;
    if (reply->body_case != WELFORD__REPLY__BODY_ANSWER)
        return false;
    const Welford__Answer *page = reply->answer;
    listing->failed = !selection_check_page(listing->query, page, &listing->failure) ||
                      (selection.csv && !export_page(page, &listing->failure));
    if (listing->failed)
        return false;
    if (listing->json) {
        output_page(listing->query, page);
    } else if (!selection.csv) {
        listing_heading(stdout, page);
        (listing->print ? listing->print : print_series)(listing, page);
    }
    for (size_t i = 0; i < page->n_series; i++)
        note_tags(listing, page->series[i]);
    if (page->coverage) {
        listing->has_epoch = coverage_has_epoch(page->coverage);
        listing->no_keeper = page->coverage->no_keeper;
    }
    if (page->comparison)
        listing->left_out = page->comparison->left_out;
    listing->begun = true;
    listing->series_count += page->n_series;
    listing->complete = !page->more;
    return output_is_open();
}

static enum exit_status nothing_to_compare(const Welford__Query *query, struct error *error)
{
    struct text key = query->n_by == 1 ? text_of_bytes(query->by[0]) : text_of("");
    error_format(error, REASON(NOT_FOUND), "no series of \"%s\" has %s%s%s%s",
                 TEXT_EXCERPT(text_of_bytes(query->pattern)),
                 key.size ? "the tag \"" : "all the tags of --by", TEXT_EXCERPT(key),
                 key.size ? "\"" : "", selection_advise_on_tag(key));
    return EXIT_REFUSED;
}

static enum exit_status judge_match(const struct listing *listing, struct error *error)
{
    const Welford__Query *query = listing->query;
    if (listing->series_count == 0 && (!listing->has_epoch || listing->no_keeper)) {
        error_format(error, REASON(FAILED), "%s",
                     listing->has_epoch ? "nothing that this node holds matches, and no keeper is "
                                          "in reach for the rest of the span"
                                        : NO_JOB_YET);
        return EXIT_REFUSED;
    }
    if (listing->series_count == 0)
        return listing->left_out ? nothing_to_compare(query, error)
                                 : selection_not_found(query, error);
    for (size_t i = 0; i < query->n_by; i++)
        if (!listing->has_by[i])
            output_warn("no matching series has the tag \"%s\"%s",
                        TEXT_EXCERPT(text_of_bytes(query->by[i])),
                        selection_advise_on_tag(text_of_bytes(query->by[i])));
    return EXIT_DONE;
}

enum exit_status listing_ask(struct listing *listing, const struct invocation *invocation,
                             const Welford__Request *request, struct error *error)
{
    static struct table table;
    listing->table = &table;
    listing->query = request->query;
    listing->json = invocation->json;
    sheet_start(&sheet, stdout, request->query,
                (struct sheet_size){.columns = screen_size().columns});
    export_start(&export, request->query);
    enum exit_status status = command_ask(invocation, request, take_page, listing, error);
    export_end(&export);
    if (listing->json && listing->begun)
        json_end_answer(output_json());
    table_flush(&table);
    sheet_finish(&sheet, listing->complete);

    if (listing->failed) {
        *error = listing->failure;
        return EXIT_REFUSED;
    }
    if (status != EXIT_DONE && listing->begun)
        error_prefix(error, "the answer broke off after %zu series", listing->series_count);
    if (status != EXIT_DONE)
        return status;
    if (!listing->complete)
        return output_is_open() ? command_unexpected_reply(error) : EXIT_DONE;
    return judge_match(listing, error);
}
