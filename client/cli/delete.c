/* welford delete */
#include <inttypes.h>

#include "client/cli/listing.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"

static bool dry_run;

static const struct option options[] = {
    OPTION_TAG,
    {"dry-run", 0, NULL, "list the series, and delete nothing", .flag = &dry_run},
    {0},
};

/* ---- Expired series ---- */

/* A delete counts only live series. So to tell a mistyped pattern from one that matches only
 * expired series, the command looks for those first. */
enum expired {
    NO_ARCHIVE,
    EXPIRED_NONE,
    EXPIRED_ONLY,   /* some match, and no live series does */
    EXPIRED_UNKNOWN /* live series match, so the archive was not searched; or it could not be */
};

#define EARLIEST_UNIX_MS 1

static bool note_archive(const Welford__Reply *reply, void *context)
{
    *(bool *)context = reply->body_case == WELFORD__REPLY__BODY_STATUS && reply->status->archive;
    return false;
}

struct search {
    bool found, is_partial;
};

static bool note_match(const Welford__Reply *reply, void *context)
{
    struct search *search = context;
    if (reply->body_case != WELFORD__REPLY__BODY_ANSWER) {
        search->is_partial = true;
        return false;
    }
    const Welford__Coverage *coverage = reply->answer->coverage;
    search->is_partial |= coverage && (coverage->no_keeper || coverage->n_gaps > 0);
    search->found = reply->answer->n_series > 0;
    return !search->found;
}

static struct search search_from(const struct invocation *invocation, Welford__Request request,
                                 int64_t from_unix_ms)
{
    Welford__Query query = *request.query;
    query.from_unix_ms = from_unix_ms;
    query.skip_sketches = true;
    request.query = &query;
    struct search search = {0};
    if (command_ask(invocation, &request, note_match, &search, &(struct error){0}) != EXIT_DONE)
        search.is_partial = true;
    return search;
}

/* Fails only if no node answers. Any refusal comes again, with the delete itself. */
static enum exit_status find_expired(const struct invocation *invocation,
                                     const Welford__Request *request, enum expired *expired,
                                     struct error *error)
{
    Welford__StatusQuery body = WELFORD__STATUS_QUERY__INIT;
    Welford__Request status = WELFORD__REQUEST__INIT;
    status.body_case = WELFORD__REQUEST__BODY_STATUS;
    status.status = &body;
    bool has_archive = false;
    if (command_ask(invocation, &status, note_archive, &has_archive, error) == EXIT_NO_ANSWER)
        return EXIT_NO_ANSWER;
    *expired = has_archive ? EXPIRED_UNKNOWN : NO_ARCHIVE;
    if (!has_archive)
        return EXIT_DONE;
    struct search live = search_from(invocation, *request, 0);
    if (live.found || live.is_partial)
        return EXIT_DONE;
    struct search all = search_from(invocation, *request, EARLIEST_UNIX_MS);
    *expired = all.found ? EXPIRED_ONLY : all.is_partial ? EXPIRED_UNKNOWN : EXPIRED_NONE;
    return EXIT_DONE;
}

/* ---- The command ---- */

static enum exit_status list_matches(const struct invocation *invocation,
                                     const Welford__Request *request, enum expired expired,
                                     struct error *error)
{
    struct listing listing = {0};
    if (expired == EXPIRED_ONLY)
        request->query->from_unix_ms = EARLIEST_UNIX_MS;
    enum exit_status status = listing_ask(&listing, invocation, request, error);
    if (status == EXIT_REFUSED && error->reason == REASON(NOT_FOUND) && expired == EXPIRED_UNKNOWN)
        error_prefix(error, "the archive could not be searched in full, and outside it");
    if (status != EXIT_DONE || invocation->json)
        return status;
    printf("\nWould delete %zu %s.\n", listing.series_count,
           expired == EXPIRED_ONLY ? "expired series from the archive" : "series");
    if (expired == EXPIRED_UNKNOWN)
        puts("It would also delete any expired series that match; a query with --from shows them.");
    return EXIT_DONE;
}

static void print_done(const Welford__Done *done, enum expired expired)
{
    const char *epoch = figure_epoch(done->epoch, FIGURE);
    if (done->count > 0)
        printf("Deleted %" PRIu64 " series in epoch %s%s.\n", done->count, epoch,
               done->reaches_archive ? ", and all that matches in the archive" : "");
    else
        printf("No live series matches. Deleted %s expired series that match from the archive, in "
               "epoch %s.\n",
               expired == EXPIRED_ONLY ? "the" : "any", epoch);
}

static enum exit_status delete_matches(const struct invocation *invocation,
                                       const Welford__Query *query, enum expired expired,
                                       struct error *error)
{
    Welford__Delete body = WELFORD__DELETE__INIT;
    body.pattern = query->pattern;
    body.n_tags = query->n_tags;
    body.tags = query->tags;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_REMOVE;
    request.remove = &body;

    Welford__Done done;
    enum exit_status status = command_ask_done(invocation, &request, &done, error);
    if (status != EXIT_DONE)
        return status;
    bool may_have_deleted = done.count > 0 || (done.reaches_archive && expired != EXPIRED_NONE);
    if (invocation->json) {
        json_put_count(output_json(), "epoch", done.epoch);
        json_put_count(output_json(), "deleted", done.count);
        if (done.reaches_archive)
            json_put_bool(output_json(), "reaches_archive", true);
    } else if (may_have_deleted) {
        print_done(&done, expired);
    }
    return may_have_deleted ? EXIT_DONE : selection_not_found(query, error);
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    if (invocation->operands.count == 0 || !*invocation->operands.items[0])
        return usage_error(error, "name the series to delete; '*' is every name");
    Welford__Request *request = selection_query(invocation, error);
    if (!request)
        return EXIT_USAGE;
    request->query->fresh = dry_run; /* it must see all that a delete would remove */
    enum expired expired;
    enum exit_status status = find_expired(invocation, request, &expired, error);
    if (status != EXIT_DONE)
        return status;
    request->query->fresh = true; /* as a delete is, so a failure does not advise --fresh */
    return dry_run ? list_matches(invocation, request, expired, error)
                   : delete_matches(invocation, request->query, expired, error);
}

const struct command delete_command = {
    .name = "delete",
    .summary = "remove series from the whole cluster",
    .usage = "Usage: welford delete PATTERN [-t KEY=PATTERN]... [--dry-run]\n\n"
             "Removes the series that match, with their history, from every node and from the\n"
             "archive, where it also takes expired series. A later sample starts a series\n"
             "anew. If the node does not confirm it, the status is 4.\n",
    .examples = "  welford delete 'test.*' --dry-run\n"
                "  welford delete '*' -t job=4711\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
