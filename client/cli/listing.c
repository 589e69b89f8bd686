#include "client/cli/listing.h"

#include "client/cli/output.h"
#include "client/cli/screen.h"
#include "client/cli/selection.h"
#include "client/cli/sheet.h"
#include "proto/coverage.h"
#include "proto/duration.h"

void listing_heading(FILE *out, const Welford__Answer *page)
{
    const Welford__Coverage *coverage = page->coverage;
    if (!coverage)
        return;
    output_coverage(out, coverage);
    if (!coverage_has_epoch(coverage))
        return;
    if (coverage_share(coverage) < 1)
        fprintf(out, "GAPS: %s of the nodes' time is covered, so samples may be missing.\n",
                figure_share(coverage_share(coverage), FIGURE));
    if (coverage->clipped)
        fprintf(out, "CLIPPED: the window of %s is longer than the history kept so far.\n",
                duration_format(coverage->window_ms, (char[DURATION_TEXT_SIZE]){0}));
    if (page->n_series == 0 && !page->more)
        return;
    double seconds = ((double)coverage->to_unix_ms - (double)coverage->from_unix_ms) / 1000;
    fprintf(out, "Covers the %s since %s.\nVariance and stddev divide by the count.\n\n",
            figure_seconds(seconds, FIGURE),
            json_format_time(coverage->from_unix_ms, (char[JSON_TIME_SIZE]){0}));
}

static struct sheet sheet;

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

static bool take_page(const Welford__Reply *reply, void *context)
{
    struct listing *listing = context;
    if (reply->body_case != WELFORD__REPLY__BODY_ANSWER)
        return false;
    const Welford__Answer *page = reply->answer;
    if (listing->json) {
        output_page(listing->query, page);
    } else {
        listing_heading(stdout, page);
        (listing->print ? listing->print : print_series)(listing, page);
    }
    for (size_t i = 0; i < page->n_series; i++)
        note_tags(listing, page->series[i]);
    if (page->coverage)
        listing->has_epoch = coverage_has_epoch(page->coverage);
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
    if (listing->series_count == 0 && !listing->has_epoch) {
        error_format(error, REASON(FAILED), NO_JOB_YET);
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
    enum exit_status status = command_ask(invocation, request, take_page, listing, error);
    if (listing->json && listing->begun)
        json_end_answer(output_json());
    table_flush(&table);
    sheet_finish(&sheet, listing->complete);

    if (status != EXIT_DONE && listing->begun)
        error_prefix(error, "the answer broke off after %zu series", listing->series_count);
    if (status != EXIT_DONE)
        return status;
    if (!listing->complete)
        return output_is_open() ? command_unexpected_reply(error) : EXIT_DONE;
    return judge_match(listing, error);
}
