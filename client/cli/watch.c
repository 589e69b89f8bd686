/* welford watch */
#include <unistd.h>

#include "client/cli/follow.h"
#include "client/cli/listing.h"
#include "client/cli/output.h"
#include "client/cli/screen.h"
#include "client/cli/selection.h"
#include "client/cli/sheet.h"
#include "proto/coverage.h"

#define FRAME_BYTES (1 << 20)

static const struct option options[] = {
    OPTION_TAG,      OPTION_FRESH, OPTION_WINDOW,   OPTION_FROM,      OPTION_MERGE, OPTION_BY,
    OPTION_TIMELINE, OPTION_STEP,  OPTION_QUANTILE, OPTION_HISTOGRAM, {0},
};

/* ---- A JSON line an epoch ---- */

struct lines {
    const Welford__Query *query;
    uint64_t epoch;
    bool any, stale, repeated, open;
};

static bool print_line(const Welford__Answer *page, void *context)
{
    struct lines *lines = context;
    const Welford__Coverage *coverage = page->coverage;
    if (coverage) {
        lines->repeated =
            lines->any && coverage->epoch == lines->epoch && !coverage->stale && !lines->stale;
        lines->epoch = coverage->epoch;
        lines->stale = coverage->stale;
    }
    if (lines->repeated)
        return true;
    output_page(lines->query, page);
    lines->open = page->more;
    lines->any = !page->more;
    if (!page->more)
        output_end_json();
    return output_is_open();
}

static void break_line(const struct error *cause, bool is_new_outage, void *context)
{
    struct lines *lines = context;
    if (lines->open) {
        json_end_answer(output_json());
        json_put_error(output_json(), cause);
        output_end_json();
    }
    lines->open = false;
    if (is_new_outage)
        output_warn("%s; trying again", cause->text);
}

/* ---- A live table ---- */

struct view {
    FILE *out; /* writes to `next` */
    char next[FRAME_BYTES], shown[FRAME_BYTES];
    const Welford__Query *query;
    struct sheet sheet;
    bool has_epoch;
};

static void begin_frame(struct view *view, const Welford__Answer *page)
{
    rewind(view->out);
    listing_heading(view->out, page);
    fflush(view->out);
    struct screen_size size = screen_size();
    for (long i = ftell(view->out); i-- > 0;)
        size.rows -= view->next[i] == '\n';
    view->has_epoch = coverage_has_epoch(page->coverage);
    sheet_start(&view->sheet, view->out, view->query,
                (struct sheet_size){size.columns, size.rows > 1 ? size.rows : 1});
}

static void end_frame(struct view *view)
{
    sheet_finish(&view->sheet, true);
    if (view->sheet.state.shown_count == 0 && view->has_epoch)
        fputs("\nNo series matches yet.\n", view->out);
    fflush(view->out);
    snprintf(view->shown, sizeof view->shown, "%.*s", (int)ftell(view->out), view->next);
    screen_draw(view->shown);
}

static bool draw_page(const Welford__Answer *page, void *context)
{
    struct view *view = context;
    if (page->coverage)
        begin_frame(view, page);
    for (size_t i = 0; i < page->n_series; i++)
        sheet_add(&view->sheet, page->series[i]);
    if (!page->more)
        end_frame(view);
    return output_is_open();
}

/* The last table stays, with the cause in place of its epoch and age. */
static void draw_break(const struct error *cause, bool is_new_outage, void *context)
{
    struct view *view = context;
    char text[sizeof cause->text];
    if (!is_new_outage)
        return;
    snprintf(view->next, sizeof view->next, "LOST, and trying again: %s%s",
             text_escape(text_of(cause->text), text, sizeof text), strchrnul(view->shown, '\n'));
    screen_draw(view->next);
}

static enum exit_status watch_live(const struct invocation *invocation, Welford__Request *request,
                                   struct error *error)
{
    static struct view view;
    static char output_buffer[1 << 16];
    view.query = request->query;
    view.out = fmemopen(view.next, sizeof view.next, "w");
    if (!view.out)
        return command_fail(NULL, WELFORD_NO_MEMORY, error);
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer); /* or a frame would flicker */
    struct follower follower = {draw_page, draw_break, &view, .deadline_ms = FOLLOW_FOREVER};
    enum exit_status status = follow(invocation, request, &follower, error);
    screen_leave();
    fclose(view.out);
    return status;
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    Welford__Request *request = selection_query(invocation, error);
    if (!request)
        return EXIT_USAGE;
    if (!invocation->json && isatty(STDOUT_FILENO))
        return watch_live(invocation, request, error);
    struct lines lines = {.query = request->query};
    struct follower follower = {print_line, break_line, &lines, .deadline_ms = FOLLOW_FOREVER};
    enum exit_status status = follow(invocation, request, &follower, error);
    if (status != EXIT_DONE)
        break_line(error, false, &lines);
    return status;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "follow series as they change",
    .usage = "Usage: welford watch [PATTERN] [-t KEY=PATTERN]... [--window DURATION]\n"
             "                     [--merge | --by TAG,...] [--quantile Q,...] [--histogram]\n\n"
             "Shows a live table on a terminal, until Ctrl-C. Otherwise, or with --json, it\n"
             "prints a line of JSON an epoch. It rides through a restart of the cluster.\n",
    .examples = "  welford watch 'step.*' --window 1m --by node\n"
                "  welford watch step.seconds --window 1m --merge --histogram\n"
                "  welford watch loss --merge | jq '.series[0].mean'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
