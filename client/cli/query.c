/* welford query */
#include "client/cli/listing.h"
#include "client/cli/selection.h"

static const struct option options[] = {
    OPTION_TAG, OPTION_FRESH,    OPTION_WINDOW, OPTION_FROM,     OPTION_TO,        OPTION_MERGE,
    OPTION_BY,  OPTION_TIMELINE, OPTION_STEP,   OPTION_QUANTILE, OPTION_HISTOGRAM, OPTION_CSV,
    {0},
};

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    const Welford__Request *request = selection_query(invocation, error);
    return request ? listing_ask(&(struct listing){0}, invocation, request, error) : EXIT_USAGE;
}

const struct command query_command = {
    .name = "query",
    .summary = "print the global statistics of series",
    .usage = "Usage: welford query [PATTERN] [-t KEY=PATTERN]... [--fresh]\n"
             "                     [--window DURATION | --from TIME] [--to TIME]\n"
             "                     [--merge | --by TAG,...] [--timeline | --step DURATION]\n"
             "                     [--quantile Q,...] [--histogram | --csv]\n\n"
             "Prints the cluster-wide statistics of the series whose names match PATTERN, or\n"
             "of all. In a pattern, * is the only wildcard and a backslash escapes it. Quote\n"
             "it, so that the shell leaves it alone. The table has p50 and p99 for a timing,\n"
             "sum and rate for a counter, last and last_sum for a gauge, and distinct for a\n"
             "set. JSON and CSV have them all.\n\n" USAGE_OF_TIME,
    .examples = "  welford query\n"
                "  welford query 'step.*' -t 'host=gpu-*' --fresh\n"
                "  welford query step.seconds --window 5m --by rack\n"
                "  welford query step.seconds --from 'yesterday 02:00' --to 03:00\n"
                "  welford query step.seconds --from '7d ago' --step 1h --csv >week.csv\n"
                "  welford query step.seconds --merge --quantile p50,p99.9 --histogram\n"
                "  welford query step.seconds --json | jq '.series[0].mean'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
