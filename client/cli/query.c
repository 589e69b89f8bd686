/* welford query */
#include <math.h>

#include "client/cli/command.h"
#include "client/cli/figure.h"
#include "client/cli/output.h"
#include "client/cli/reader.h"
#include "client/cli/table.h"

static struct string_list tags;
static bool fresh;

static const struct option options[] = {
    {"tag", 't', "KEY=PATTERN", "only series with such a tag; repeatable", .list = &tags},
    {"fresh", 0, NULL, "include all that any node has acknowledged", .flag = &fresh},
    {0},
};

struct answer {
    bool json;
    bool begun, complete;
    size_t series_count;
    struct table table;
};

/* Writes name{k=v,k=v}, which is at most one byte longer than the key. */
static const char *label_series(const Welford__Statistics *series, char *out, size_t size)
{
    struct text name = text_of_bytes(series->name);
    size_t used = (size_t)snprintf(out, size, "%.*s", (int)name.size, name.data);
    for (size_t i = 0; i < series->n_tags && used < size; i++) {
        struct text key = text_of_bytes(series->tags[i]->key);
        struct text value = text_of_bytes(series->tags[i]->value);
        used += (size_t)snprintf(out + used, size - used, "%c%.*s=%.*s%s", i == 0 ? '{' : ',',
                                 (int)key.size, key.data, (int)value.size, value.data,
                                 i + 1 == series->n_tags ? "}" : "");
    }
    return out;
}

static void add_row(struct table *table, const Welford__Statistics *series)
{
    char label[KEY_MAX_BYTES + 2];
    double variance = series->m2 / series->count, stddev = sqrt(variance);
    TABLE_ROW(
        table, label_series(series, label, sizeof label), figure_within(series->count, 1, FIGURE),
        figure_within(series->mean, stddev, FIGURE), figure_plain(stddev, FIGURE),
        figure_plain(variance, FIGURE), figure_within(series->min, stddev, FIGURE),
        figure_within(series->max, stddev, FIGURE), figure_within(series->last, stddev, FIGURE));
}

static void print_page(struct answer *answer, const Welford__Answer *page)
{
    const Welford__Coverage *coverage = page->coverage;
    if (!answer->begun && coverage) {
        output_coverage(coverage);
        if (page->n_series > 0 || page->more)
            printf("Covers the %s since %s. Variance and stddev divide by the count.\n\n",
                   figure_seconds(((double)coverage->to_unix_ms - (double)coverage->from_unix_ms) /
                                      1000,
                                  FIGURE),
                   json_format_time(coverage->from_unix_ms, (char[JSON_TIME_SIZE]){0}));
    }
    if (answer->series_count == 0 && page->n_series > 0) {
        table_start(&answer->table, stdout, "lrrrrrrr");
        TABLE_ROW(&answer->table, "SERIES", "COUNT", "MEAN", "STDDEV", "VARIANCE", "MIN", "MAX",
                  "LAST");
    }
    for (size_t i = 0; i < page->n_series && output_is_open(); i++)
        add_row(&answer->table, page->series[i]);
}

static bool take_page(const Welford__Reply *reply, void *context)
{
    struct answer *answer = context;
    if (reply->body_case != WELFORD__REPLY__BODY_ANSWER)
        return false;
    if (answer->json) {
        json_put_page(output_json(), reply->answer);
    } else {
        print_page(answer, reply->answer);
    }
    answer->begun = true;
    answer->series_count += reply->answer->n_series;
    answer->complete = !reply->answer->more;
    return output_is_open();
}

/* Why nothing may have matched. People paste NAME{KEY=VALUE} from the table. */
static const char *advise(struct text pattern)
{
    if (memchr(pattern.data, '=', pattern.size))
        return "; a pattern matches only the name, so give tags as -t KEY=PATTERN";
    return fresh ? "" : "; for one that was just pushed, add --fresh";
}

static enum exit_status ask_and_print(const struct invocation *invocation, Welford__Query *query,
                                      struct error *error)
{
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = query;

    static struct answer answer;
    answer.json = invocation->json;
    enum exit_status status = command_ask(invocation, &request, take_page, &answer, error);
    if (answer.json && answer.begun)
        json_end_answer(output_json());
    table_flush(&answer.table);

    if (status != EXIT_DONE && answer.begun)
        error_prefix(error, "the answer broke off after %zu series", answer.series_count);
    if (status != EXIT_DONE)
        return status;
    if (!answer.complete)
        return output_is_open() ? command_unexpected_reply(error) : EXIT_DONE;
    if (answer.series_count > 0)
        return EXIT_DONE;
    error_format(error, REASON(NOT_FOUND), "no series matches \"%s\"%s%s",
                 query->pattern.len ? TEXT_EXCERPT(text_of_bytes(query->pattern)) : "*",
                 query->n_tags ? " with those tags" : "", advise(text_of_bytes(query->pattern)));
    return EXIT_REFUSED;
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    Welford__Tag filters[KEY_MAX_TAGS], *pointers[KEY_MAX_TAGS];
    if (tags.count > KEY_MAX_TAGS)
        return usage_error(error, "--tag is given more than the limit of %d times", KEY_MAX_TAGS);
    for (size_t i = 0; i < tags.count; i++) {
        struct tag tag;
        if (!reader_parse_tag(tags.items[i], &tag, error))
            return EXIT_USAGE;
        pointers[i] = &filters[i];
        welford__tag__init(&filters[i]);
        filters[i].key = text_to_bytes(tag.key);
        filters[i].value = text_to_bytes(tag.value);
    }
    Welford__Query query = WELFORD__QUERY__INIT;
    if (invocation->operands.count > 0)
        query.pattern = text_to_bytes(text_of(invocation->operands.items[0]));
    query.n_tags = tags.count;
    query.tags = pointers;
    query.fresh = fresh;
    return ask_and_print(invocation, &query, error);
}

const struct command query_command = {
    .name = "query",
    .summary = "print the global statistics of series",
    .usage = "Usage: welford query [PATTERN] [-t KEY=PATTERN]... [--fresh]\n\n"
             "Prints the cluster-wide statistics of the series whose names match PATTERN, or\n"
             "of all. In a pattern, * is the only wildcard and a backslash escapes it. Quote\n"
             "it, so that the shell leaves it alone.\n",
    .examples = "  welford query\n"
                "  welford query 'step.*' -t 'host=gpu-*' --fresh\n"
                "  welford query step.seconds --json | jq '.series[0].mean'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
