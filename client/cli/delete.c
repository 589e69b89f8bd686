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

static enum exit_status list_matches(const struct invocation *invocation,
                                     const Welford__Request *request, struct error *error)
{
    struct listing listing = {0};
    enum exit_status status = listing_ask(&listing, invocation, request, error);
    if (status == EXIT_DONE && !invocation->json)
        printf("\nWould delete %zu series.\n", listing.series_count);
    return status;
}

static enum exit_status delete_matches(const struct invocation *invocation,
                                       const Welford__Query *query, struct error *error)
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
    if (invocation->json) {
        json_put_count(output_json(), "epoch", done.epoch);
        json_put_count(output_json(), "deleted", done.count);
    } else if (done.count > 0) {
        printf("Deleted %" PRIu64 " series in epoch %s.\n", done.count,
               figure_epoch(done.epoch, FIGURE));
    }
    return done.count > 0 ? EXIT_DONE : selection_not_found(query, error);
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    if (invocation->operands.count == 0 || !*invocation->operands.items[0])
        return usage_error(error, "name the series to delete; '*' is every name");
    Welford__Request *request = selection_query(invocation, error);
    if (!request)
        return EXIT_USAGE;
    request->query->fresh = true; /* a dry run must see all that a delete would remove */
    return dry_run ? list_matches(invocation, request, error)
                   : delete_matches(invocation, request->query, error);
}

const struct command delete_command = {
    .name = "delete",
    .summary = "remove series from the whole cluster",
    .usage = "Usage: welford delete PATTERN [-t KEY=PATTERN]... [--dry-run]\n\n"
             "Removes the series that match, with their history, from every node. A later\n"
             "sample starts a series anew. If the node does not confirm it, the status is 4.\n",
    .examples = "  welford delete 'test.*' --dry-run\n"
                "  welford delete '*' -t job=4711\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
