#include "client/cli/field.h"

#include <math.h>

enum series_type field_type(const Welford__Statistics *series)
{
    static const char *const names[TYPE_END] = {
        [TYPE_COUNTER] = METRIC_COUNTER, [TYPE_GAUGE] = METRIC_GAUGE, [TYPE_SET] = METRIC_SET};
    for (size_t i = 0; i < series->n_tags; i++) {
        if (!text_equal(text_of_bytes(series->tags[i]->key), text_of(METRIC_TYPE_TAG)))
            continue;
        for (enum series_type type = TYPE_COUNTER; type < TYPE_END; type++)
            if (text_equal(text_of_bytes(series->tags[i]->value), text_of(names[type])))
                return type;
    }
    return TYPE_VALUES;
}

const char *field_label(const Welford__Statistics *series, char out[LABEL_SIZE])
{
    struct text name = text_of_bytes(series->name);
    size_t used = (size_t)snprintf(out, LABEL_SIZE, "%.*s", (int)name.size, name.data);
    for (size_t i = 0; i < series->n_tags && used < LABEL_SIZE; i++) {
        struct text key = text_of_bytes(series->tags[i]->key);
        struct text value = text_of_bytes(series->tags[i]->value);
        used += (size_t)snprintf(out + used, LABEL_SIZE - used, "%c%.*s=%.*s%s", i == 0 ? '{' : ',',
                                 (int)key.size, key.data, (int)value.size, value.data,
                                 i + 1 == series->n_tags ? "}" : "");
    }
    return out;
}

/* A quantile is an estimate, so it gets fewer digits. It gets those of min and max where rounding
 * would take it to one of them, or past it. */
static const char *quantile_figure(const Welford__Statistics *series, double value, double stddev,
                                   char out[FIGURE_SIZE])
{
    double shown;
    figure_estimate(value, out);
    bool misleads = !number_parse(out, strlen(out), &shown) || shown <= series->min ||
                    shown >= series->max || fabs(shown - value) >= stddev / 50;
    return misleads ? figure_within(value, stddev, out) : out;
}

const char *field_figure(const Welford__Statistics *series, struct statistic statistic,
                         char out[FIGURE_SIZE])
{
    double value = statistic_of(series, statistic);
    double stddev = statistic_of(series, STATISTIC(STDDEV));
    switch (statistic.kind) {
    case STATISTIC_COUNT:
        return figure_within(value, 1, out);
    case STATISTIC_MEAN:
    case STATISTIC_MIN:
    case STATISTIC_MAX:
    case STATISTIC_LAST:
        return figure_within(value, stddev, out);
    case STATISTIC_QUANTILE:
        return quantile_figure(series, value, stddev, out);
    default:
        return figure_plain(value, out);
    }
}

void field_note_error(FILE *out, double error)
{
    fprintf(out, "Quantiles may be off by up to %s%%, since a sketch has wide buckets.\n",
            figure_plain(100 * error, FIGURE));
}

static const char *why_no_sketch(enum series_type type)
{
    static const char *const reasons[TYPE_END] = {
        [TYPE_VALUES] = "its samples came as summaries or as a table's columns, or while "
                        "quantiles were off for its name (see welfordd --quantiles)",
        [TYPE_COUNTER] = "a counter has quantiles only if welfordd --quantiles names it",
        [TYPE_GAUGE] = "a gauge has quantiles only if welfordd --quantiles names it",
        [TYPE_SET] = "a set counts its different values, and has no quantiles",
    };
    return reasons[type];
}

const char *field_why_missing(const Welford__Statistics *series, struct statistic statistic)
{
    if (statistic.kind >= STATISTIC_RATE && !series->figures)
        return "the node runs 0.1.0, which does not work it out";
    switch (statistic.kind) {
    case STATISTIC_QUANTILE:
        return field_is_partial(series)
                   ? "some of its samples are in no sketch; a recent --window may be whole"
               : field_is_of_histograms(series)
                   ? "a sender's histogram has quantiles only if it is exponential, and they are "
                     "on for its name (see welfordd --quantiles)"
                   : why_no_sketch(field_type(series));
    case STATISTIC_DISTINCT:
        return field_type(series) == TYPE_SET ? "some of its samples did not come as a StatsD set"
                                              : "only a StatsD set has a distinct count";
    case STATISTIC_RATE:
    case STATISTIC_COUNT_RATE:
        return "the answer covers no time yet";
    case STATISTIC_VARIANCE:
    case STATISTIC_STDDEV:
    case STATISTIC_SAMPLE_VARIANCE:
    case STATISTIC_SAMPLE_STDDEV:
    case STATISTIC_M2:
        return field_is_of_histograms(series)
                   ? "samples came in a sender's histogram, which has no sum of squares"
                   : "that takes a count above 1";
    default:
        if (field_is_of_histograms(series))
            return "samples came in a sender's histogram, which does not tell that for this span";
        return series->count > 0 ? "it has had only summaries without that" : "it has no samples";
    }
}
