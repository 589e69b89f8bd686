#include "client/cli/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/cli/figure.h"
#include "proto/coverage.h"
#include "proto/instant.h"

#define MESSAGE_SIZE 2048
#define MAX_NODES_NAMED 20
#define MAX_GAPS_NAMED 5
#define ERASE_LINE "\r\033[K"

static struct json_writer document;
static int write_errno;
static bool progress_shown;

bool output_is_open(void)
{
    if (!write_errno && ferror(stdout))
        write_errno = errno ? errno : EIO;
    return !write_errno;
}

bool output_write(const char *data, size_t size, void *context)
{
    fwrite(data, 1, size, context);
    return output_is_open();
}

struct json_writer *output_json(void)
{
    if (!document.sink)
        json_start(&document, output_write, stdout);
    return &document;
}

void output_page(const Welford__Query *query, const Welford__Answer *page)
{
    output_json()->with_histograms = query->histogram;
    json_put_page(output_json(), page);
}

void output_end_json(void)
{
    if (document.sink && !json_finish(&document) && !write_errno)
        write_errno = ENOMEM;
    document.sink = NULL;
    fflush(stdout);
}

bool output_finish(struct error *error)
{
    output_end_json();
    return output_is_open() || write_errno == EPIPE ||
           error_set(error, REASON(FAILED), "write standard output: %s", strerror(write_errno));
}

void output_warn(const char *format, ...)
{
    char message[MESSAGE_SIZE], escaped[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    output_end_progress();
    fprintf(stderr, "welford: %s\n", text_escape(text_of(message), escaped, sizeof escaped));
}

void output_progress(const char *format, ...)
{
    char line[80]; /* a line that wrapped could not be erased */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, ERASE_LINE "%s", line);
    progress_shown = true;
}

void output_end_progress(void)
{
    if (progress_shown)
        fputs(ERASE_LINE, stderr);
    progress_shown = false;
}

static void print_escaped(FILE *out, const char *text)
{
    char escaped[MESSAGE_SIZE];
    fputs(text_escape(text_of(text), escaped, sizeof escaped), out);
}

void output_text(const char *text)
{
    print_escaped(stdout, text);
}

static void print_nodes(FILE *out, const char *label, char *const *names, size_t count)
{
    for (size_t i = 0; i < count && i < MAX_NODES_NAMED; i++) {
        fputs(i == 0 ? label : ", ", out);
        print_escaped(out, names[i]);
    }
    if (count > MAX_NODES_NAMED)
        fprintf(out, " and %zu more", count - MAX_NODES_NAMED);
    if (count > 0)
        fputc('\n', out);
}

void output_coverage(FILE *out, const Welford__Coverage *coverage)
{
    if (!coverage)
        return;
    if (coverage_has_epoch(coverage))
        fprintf(out, "Epoch %s, %s old, from %u of %u node%s.\n",
                figure_epoch(coverage->epoch, FIGURE),
                figure_seconds(coverage->age_seconds, FIGURE), coverage->nodes_reporting,
                coverage->nodes_expected, plural(coverage->nodes_expected));
    output_epoch_warnings(out, coverage);
}

void output_epoch_warnings(FILE *out, const Welford__Coverage *coverage)
{
    if (!coverage_has_epoch(coverage)) {
        fputs("STALE: " NO_JOB_YET ".\n", out);
        return;
    }
    if (coverage->stale)
        fputs("STALE: rounds are not completing, so newer samples are missing.\n", out);
    print_nodes(out, "ABSENT: ", coverage->absent, coverage->n_absent);
    print_nodes(out, "LATE: ", coverage->late, coverage->n_late);
}

void output_gaps(FILE *out, Welford__Span *const *gaps, size_t count)
{
    for (size_t i = 0; i < count && i < MAX_GAPS_NAMED; i++)
        fprintf(out, "GAPS: the archive has lost samples from %s.\n",
                instant_format_span(gaps[i]->from_unix_ms, gaps[i]->to_unix_ms,
                                    (char[SPAN_TEXT_SIZE]){0}));
    if (count > MAX_GAPS_NAMED)
        fprintf(out, "GAPS: and of %zu more span%s, which --json lists.\n", count - MAX_GAPS_NAMED,
                plural(count - MAX_GAPS_NAMED));
}
