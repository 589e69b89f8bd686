/* welford push. Arguments and files are read twice: once to check them, and once to send. A
 * table is surveyed in a pass before those. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/figure.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/readers/reader_csv.h"
#include "client/cli/sender.h"
#include "proto/number.h"

#define DEFAULT_RETRY_MS 60000
#define MAX_INVALID_SHOWN 10
#define HURRY_EVERY_MS 1000
#define PROGRESS_AFTER_MS 500
#define PROGRESS_EVERY_MS 200

static struct string_list tags;
static const char *path, *format_name;
static struct csv_flags csv_flags;
static bool skip_invalid;
static int64_t retry_ms = -1;

static const struct option options[] = {
    {"tag", 't', "KEY=VALUE", "a tag for every sample; repeatable", .list = &tags},
    {"file", 'f', "FILE", "read this instead of standard input", .string = &path},
    {"format", 0, "FORMAT", "text (default), csv, or little-endian f64 or f32",
     .string = &format_name},
    {"skip-invalid", 0, NULL, "count bad values and push the rest", .flag = &skip_invalid},
    {"retry", 0, "DURATION", "how long to keep trying a node that is away (60s)",
     .duration_ms = &retry_ms},
    {"column", 0, "HEADER", "CSV: push only this column; repeatable", .list = &csv_flags.columns},
    {"tag-column", 0, "HEADER", "CSV: tag each row with this cell; repeatable",
     .list = &csv_flags.tag_columns},
    {"delimiter", 0, "CHAR", "CSV: between cells: ';', tab, or ' ' for blanks",
     .string = &csv_flags.delimiter},
    {"decimal", 0, "MARK", "CSV: the decimal mark, point or comma", .string = &csv_flags.decimal},
    {"header-line", 0, "N", "CSV: the line of the header, or 0 for none",
     .string = &csv_flags.header_line},
    {"totals", 0, "WHAT", "CSV: skip or keep rows labelled as totals", .string = &csv_flags.totals},
    {"tables", 0, "HOW_MANY", "CSV: one or several, if a line may be a header",
     .string = &csv_flags.tables},
    {"pad-rows", 0, NULL, "CSV: a short row ends in empty cells", .flag = &csv_flags.pad_rows},
    {0},
};

static const struct format {
    const char *name;
    reader_format_fn *read;
} formats[] = {
    {"text", reader_values}, {"csv", reader_csv}, {"f64", reader_f64}, {"f32", reader_f32}};

struct push {
    const char *name;          /* NULL for lines that name their series */
    struct string_list values; /* from the arguments; if there are none, `input` is open */
    struct input input;
    reader_format_fn *format;
    struct csv_options csv_options;
    struct csv *csv; /* NULL for other formats */
    struct sender sender;
    bool checking;           /* in the pass that sends nothing */
    bool checked;            /* that pass has reported the invalid values */
    uint64_t valid, invalid; /* so far in this pass */
    struct error first_invalid;
    bool input_failed;
    struct error input_error;
    int64_t started_ms, next_progress_ms, next_hurry_ms;
};

static void show_progress(void *context)
{
    struct push *push = context;
    int64_t now_ms = clock_now_ms();
    if (now_ms < push->next_progress_ms)
        return;
    push->next_progress_ms = now_ms + PROGRESS_EVERY_MS;
    if (push->checking) {
        output_progress("Checking: %s", figure_bytes((double)push->input.position, FIGURE));
        return;
    }
    char share[32] = "";
    if (push->input.is_file && push->input.size > 0)
        snprintf(share, sizeof share, " (%.0f%% read)",
                 100 * (double)push->input.position / (double)push->input.size);
    output_progress("Pushing: %" PRIu64 " samples acknowledged%s%s",
                    sender_count(&push->sender).acknowledged, share,
                    sender_is_stalled(&push->sender) ? ", waiting for the node" : "");
}

static bool tick(void *context)
{
    struct push *push = context;
    if (push->csv && !push->input.is_file && clock_now_ms() >= push->next_hurry_ms) {
        /* The reader is first hurried a second after the first bytes come. */
        if (push->next_hurry_ms > 0)
            reader_csv_hurry(push->csv);
        if (push->input.position > 0)
            push->next_hurry_ms = clock_now_ms() + HURRY_EVERY_MS;
    }
    if (!push->checking)
        return sender_poll(&push->sender);
    show_progress(push);
    return true;
}

static bool take_f64(void *context, const double *values, size_t count)
{
    struct push *push = context;
    push->valid += count;
    return push->checking || sender_push_f64(&push->sender, values, count);
}

static bool take_f32(void *context, const float *values, size_t count)
{
    struct push *push = context;
    push->valid += count;
    return push->checking || sender_push_f32(&push->sender, values, count);
}

static bool take_named(void *context, const char *name, const char *const *line_tags, double value)
{
    struct push *push = context;
    push->valid++;
    return push->checking || sender_push_named(&push->sender, name, line_tags, value);
}

static bool take_table(void *context, const struct reader_table *table)
{
    struct push *push = context;
    push->valid += table->rows * table->columns - table->gaps;
    return push->checking || sender_push_table(&push->sender, table);
}

static void take_note(void *context, const char *text)
{
    const struct push *push = context;
    output_warn("%s: %s", push->input.name, text);
}

static bool take_invalid(void *context, const struct error *cause, bool fatal)
{
    struct push *push = context;
    struct error error = *cause;
    if (push->values.count == 0)
        error_prefix(&error, "%s", TEXT_EXCERPT(text_of(push->input.name)));
    if (fatal) {
        push->input_failed = true;
        push->input_error = error;
        return false;
    }
    if (++push->invalid == 1)
        push->first_invalid = error;
    /* When one invalid value refuses the push, the final error quotes the first. So the first is
     * printed here only if a second follows. */
    bool refusing = push->checking && !skip_invalid;
    if (push->checked || (refusing && push->invalid == 1))
        return true;
    if (refusing && push->invalid == 2)
        output_warn("%s", push->first_invalid.text);
    if (push->invalid <= MAX_INVALID_SHOWN)
        output_warn("%s", error.text);
    else if (push->invalid == MAX_INVALID_SHOWN + 1)
        output_warn("further invalid values are counted, and not shown");
    return true;
}

/* An argument that is not a number may be a tag or a file whose option was left out. */
static void advise_option(const char *argument, struct error *error)
{
    const char *advice = strchr(argument, '=')         ? "a tag needs -t before it"
                         : access(argument, F_OK) == 0 ? "a file needs --file before it"
                                                       : NULL;
    if (advice)
        error_format(error, REASON(BAD_REQUEST), "\"%s\" is not a number: %s",
                     TEXT_EXCERPT(text_of(argument)), advice);
}

static void read_arguments(struct push *push)
{
    bool going = true;
    for (size_t i = 0; going && i < push->values.count; i++) {
        double value;
        struct error error;
        if (reader_parse_value(text_of(push->values.items[i]), &value, &error)) {
            going = take_f64(push, &value, 1);
        } else {
            advise_option(push->values.items[i], &error);
            error_prefix(&error, "value %zu", i + 1);
            going = take_invalid(push, &error, false);
        }
    }
}

static void read_pass(struct push *push)
{
    push->valid = push->invalid = 0;
    if (push->values.count > 0) {
        read_arguments(push);
        return;
    }
    struct reader_sink sink = {take_f64, take_f32,   take_named, take_invalid,
                               push,     take_table, take_note};
    struct reader reader = {.sink = &sink, .tags = tags.items, .csv = push->csv};
    if (!input_read(&push->input, push->format, &reader, tick, &push->input_error))
        push->input_failed = true;
}

static bool check_whole(struct push *push, struct error *error)
{
    push->checking = true;
    read_pass(push);
    if (push->csv && !push->input_failed) {
        if (!input_rewind(&push->input, error))
            return false;
        read_pass(push);
    }
    push->checking = false;
    push->checked = true;
    if (push->input_failed) {
        *error = push->input_error;
        return false;
    }
    if (push->invalid > 0 && !skip_invalid) {
        const struct error *first = &push->first_invalid;
        if (push->invalid == 1)
            return error_set(error, first->reason,
                             "%s. Nothing was sent; --skip-invalid pushes the rest", first->text);
        return error_set(error, first->reason,
                         "%" PRIu64 " values are invalid, so nothing was sent; --skip-invalid "
                         "pushes the rest. The first: %s",
                         push->invalid, first->text);
    }
    return push->values.count > 0 || input_rewind(&push->input, error);
}

static reason_t reason_named(const char *name)
{
    for (reason_t reason = 0; reason < REASON_COUNT; reason++)
        if (strcmp(reason_name(reason, (char[REASON_NAME_SIZE]){0}), name) == 0)
            return reason;
    return REASON(FAILED);
}

/* Returns true if all of the input was counted. Otherwise `error` says why it was not. */
static bool find_no_fault(const struct push *push, struct sender_counts counts, struct error *error)
{
    if (push->sender.stopped || push->input_failed) {
        *error = push->input_failed ? push->input_error : push->sender.error;
        return false;
    }
    if (counts.in_doubt > 0)
        return error_set(error, REASON(FAILED), "the stream was lost and could not be resumed");
    if (counts.refused > 0) {
        size_t index = 0;
        const struct welford_refusal *refusal = sender_next_refusal(&push->sender, &index);
        return error_set(error, refusal ? reason_named(refusal->reason) : REASON(FAILED),
                         "the node refused %" PRIu64 " sample%s", counts.refused,
                         plural(counts.refused));
    }
    if (push->invalid > 0 && (!skip_invalid || push->valid == 0))
        return error_set(error, push->first_invalid.reason, "%" PRIu64 " invalid value%s skipped",
                         push->invalid, push->invalid == 1 ? " was" : "s were");
    /* A filter that matches nothing gives an empty pipe, which is no fault. */
    bool is_empty_pipe = !push->input.is_file && push->input.position == 0;
    return push->valid > 0 || is_empty_pipe ||
           error_set(error, REASON(BAD_REQUEST), "%s has no values",
                     TEXT_EXCERPT(text_of(push->input.name)));
}

static enum exit_status judge(const struct push *push, struct error *error)
{
    struct sender_counts counts = sender_count(&push->sender);
    if (find_no_fault(push, counts, error))
        return EXIT_DONE;
    struct error cause = *error;
    if (counts.acknowledged == 0 && counts.in_doubt == 0) {
        error_format(error, cause.reason, "%s; nothing was pushed", cause.text);
        return push->sender.stopped ? push->sender.failure : EXIT_REFUSED;
    }
    char doubt[128] = "";
    if (counts.in_doubt > 0)
        snprintf(doubt, sizeof doubt, ", and %" PRIu64 " in doubt (counted or not)",
                 counts.in_doubt);
    error_format(error, cause.reason,
                 "%s. Partly pushed: %" PRIu64 " sample%s acknowledged%s. Pushing it again %s "
                 "count twice",
                 cause.text, counts.acknowledged, plural(counts.acknowledged), doubt,
                 counts.acknowledged > 0 ? "would" : "could");
    return EXIT_PARTLY_PUSHED;
}

static void print_counts(const struct push *push)
{
    struct json_writer *json = output_json();
    struct sender_counts counts = sender_count(&push->sender);
    json_put_count(json, "acknowledged", counts.acknowledged);
    json_put_count(json, "invalid", push->invalid);
    if (push->csv) {
        struct csv_tally tally = reader_csv_tally(push->csv);
        json_put_count(json, "missing", tally.missing);
        json_put_count(json, "passed_over", tally.passed_lines + tally.totals);
    }
    json_put_count(json, "in_doubt", counts.in_doubt);
    json_put_count(json, "unsent",
                   push->valid - counts.acknowledged - counts.refused - counts.in_doubt);
    json_open_object(json, "refused");
    size_t index = 0;
    for (const struct welford_refusal *each; (each = sender_next_refusal(&push->sender, &index));)
        json_put_count(json, each->reason, each->count);
    json_close_object(json);
    json_put_count(json, "reconnects", counts.reconnects);
    json_put_bool(json, "durable", push->sender.handle && welford_is_durable(push->sender.handle));
}

/* Prints the push's notes on standard error. A clean push from a script prints nothing. */
static void print_notes(const struct push *push, bool done)
{
    size_t index = 0;
    for (const struct welford_refusal *each; (each = sender_next_refusal(&push->sender, &index));)
        output_warn("%" PRIu64 " refused (%s): %s", each->count, each->reason, each->message);
    struct csv_tally tally = push->csv ? reader_csv_tally(push->csv) : (struct csv_tally){0};
    if (tally.missing > 0 && (done || push->valid == 0))
        output_warn("passed over %" PRIu64 " cell%s with a word for no value, such as NA",
                    tally.missing, plural(tally.missing));
    if (tally.totals > 0)
        output_warn("skipped %" PRIu64 " row%s of totals; the first is line %" PRIu64, tally.totals,
                    plural(tally.totals), tally.first_totals_line);
    if (tally.passed_lines > 0)
        output_warn("passed over %" PRIu64 " line%s of text or of other tables; the first is line "
                    "%" PRIu64,
                    tally.passed_lines, plural(tally.passed_lines), tally.first_passed_line);
    if (!done)
        return;
    if (push->name && number_parse(push->name, strlen(push->name), &(double){0}))
        output_warn("\"%s\" was taken as the name of the series, not as a value", push->name);
    if (push->valid == 0)
        output_warn("%s is empty, so nothing was pushed", push->input.name);
    else if (push->invalid > 0)
        output_warn("pushed %" PRIu64 " sample%s, and skipped %" PRIu64 " invalid", push->valid,
                    plural(push->valid), push->invalid);
    else if (isatty(STDERR_FILENO))
        output_warn("pushed %" PRIu64 " sample%s in %s", push->valid, plural(push->valid),
                    figure_seconds((double)(clock_now_ms() - push->started_ms) / 1000, FIGURE));
}

static enum exit_status check_and_send(struct push *push, const struct invocation *invocation,
                                       struct error *error)
{
    if (push->format == reader_csv &&
        !(push->csv = reader_csv_open(&push->csv_options, push->input.is_file))) {
        error_format(error, REASON(FAILED), "out of memory");
        return EXIT_REFUSED;
    }
    if ((push->values.count > 0 || push->input.is_file) && !check_whole(push, error))
        return EXIT_REFUSED;
    push->sender = (struct sender){.retry_ms = retry_ms < 0 ? DEFAULT_RETRY_MS : retry_ms,
                                   .on_wait = show_progress,
                                   .context = push};
    if (!sender_open(&push->sender, invocation, retry_ms, push->csv ? NULL : push->name,
                     tags.items)) {
        *error = push->sender.error;
        return push->sender.failure;
    }
    if (push->values.count == 0 && isatty(push->input.fd)) {
        output_warn("type %s, and end with Ctrl-D",
                    push->name ? "values" : "lines of NAME VALUE [K=V]...");
        push->next_progress_ms = INT64_MAX;
    }
    read_pass(push);
    sender_flush(&push->sender);
    return judge(push, error);
}

static enum exit_status plan(struct push *push, struct string_list operands, struct error *error)
{
    if (operands.count > 0) {
        push->name = operands.items[0];
        push->values = (struct string_list){operands.items + 1, operands.count - 1};
    }
    bool is_table = csv_flags_are_given(&csv_flags) || csv_is_table_path(path);
    const char *wanted = format_name ? format_name : is_table ? "csv" : "text";
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strcmp(formats[i].name, wanted) == 0)
            push->format = formats[i].read;
    if (!push->format)
        return usage_error(error, "--format is text, csv, f64 or f32, not \"%s\"",
                           TEXT_EXCERPT(text_of(wanted)));
    if (push->values.count > 0 && path)
        return usage_error(error, "give values or --file, not both");
    if (push->format != reader_values && (!push->name || push->values.count > 0))
        return usage_error(error, "%s input needs a NAME, and values from a file or a pipe",
                           wanted);
    if (push->format != reader_csv && csv_flags_are_given(&csv_flags))
        return usage_error(error, "--column and the other CSV options do not go with --format %s",
                           wanted);
    if (!csv_options_parse(&csv_flags, &push->csv_options, error))
        return EXIT_USAGE;
    push->csv_options.name = push->name;
    push->csv_options.tags = tags;
    push->csv_options.skip_invalid = skip_invalid;
    if (!push->name)
        push->format = reader_lines;
    struct tag tag;
    for (size_t i = 0; i < tags.count; i++)
        if (!reader_parse_tag(tags.items[i], &tag, error))
            return EXIT_USAGE;
    return reader_check_key(push->name ? push->name : "each series", tags.items, error)
               ? EXIT_DONE
               : EXIT_REFUSED;
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    struct push push = {.started_ms = clock_now_ms()};
    push.next_progress_ms = isatty(STDERR_FILENO) ? push.started_ms + PROGRESS_AFTER_MS : INT64_MAX;
    enum exit_status status = plan(&push, invocation->operands, error);
    if (status == EXIT_USAGE)
        return status;
    if (status == EXIT_DONE && (push.values.count > 0 || input_open(&push.input, path, error))) {
        status = check_and_send(&push, invocation, error);
        input_close(&push.input);
    } else {
        status = EXIT_REFUSED;
    }
    output_end_progress();
    print_notes(&push, status == EXIT_DONE);
    if (invocation->json)
        print_counts(&push);
    sender_close(&push.sender);
    reader_csv_close(push.csv);
    return status;
}

const struct command push_command = {
    .name = "push",
    .summary = "push samples, and wait until they are acknowledged",
    .usage = "Usage: welford push NAME [-t KEY=VALUE]... [VALUE...]\n"
             "       welford push NAME --file TABLE.csv [--column HEADER]...\n"
             "       welford push [-t KEY=VALUE]...\n\n"
             "Pushes values to the series NAME, from the arguments, --file or standard input.\n"
             "Without a NAME it reads lines of \"NAME VALUE [K=V]...\". It returns once\n"
             "everything is acknowledged. A table's columns go to the series NAME.HEADER.\n\n"
             "Arguments and files are checked whole before anything is sent. From a pipe, a\n"
             "bad value is reported, the rest is pushed, and the exit status is 4.\n",
    .examples = "  welford push temperature -t room=lab 21.5 -3 1e-2\n"
                "  welford push latency --file latencies.txt --skip-invalid\n"
                "  welford push gpu --file gpus.csv --column watts --tag-column host\n"
                "  ./simulate | welford push energy --format f64\n"
                "  echo 'step.seconds 0.52 job=a' | welford push\n",
    .options = options,
    .max_operands = SIZE_MAX,
    .run = run,
};
