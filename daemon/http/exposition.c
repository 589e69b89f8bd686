#include "daemon/http/exposition.h"

#include <ctype.h>
#include <math.h>

#include "proto/number.h"
#include "proto/statistic.h"

#define ESCAPED_PREFIX "tag_"

/* A count and a sum are untyped: without a window they accumulate like counters, and with a window
 * they rise and fall like gauges. The quantiles and last_sum are untyped too, since promtool allows
 * a gauge neither the label `quantile` nor the ending _sum. */
static const struct {
    const char *name, *type, *help;
    enum statistic_kind statistic; /* for the families before FAMILY_QUANTILE */
} families[FAMILY_END] = {
    {"count", "untyped", "The samples of a series, with their weights.", STATISTIC_COUNT},
    {"sum", "untyped", "The sum of a series.", STATISTIC_SUM},
    {"mean", "gauge", "The mean of a series.", STATISTIC_MEAN},
    {"variance", "gauge", "The variance of a series, divided by its count.", STATISTIC_VARIANCE},
    {"stddev", "gauge", "The square root of the variance.", STATISTIC_STDDEV},
    {"min", "gauge", "The smallest sample of a series.", STATISTIC_MIN},
    {"max", "gauge", "The largest sample of a series.", STATISTIC_MAX},
    {"last", "gauge", "The newest sample of a series.", STATISTIC_LAST},
    {"rate", "gauge", "The sum a second, over the time that the answer covers.", STATISTIC_RATE},
    {"count_rate", "gauge", "The count a second, over that time.", STATISTIC_COUNT_RATE},
    {"last_sum", "untyped", "The sum of the newest sample of each of a group's series.",
     STATISTIC_LAST_SUM},
    {"distinct", "gauge", "The number of different values in a set.", STATISTIC_DISTINCT},
    {"quantile", "untyped", .help = "The quantiles of a series."},
    {"quantiles_covered", "gauge", .help = "The share of the count that the quantiles are of."},
    {"quantiles_error", "gauge", .help = "The relative error that the quantiles are within."},
    {"value", "gauge", .help = "A group's value of the statistic that is compared."},
    {"score", "gauge", .help = "How far that value is from the others', in robust deviations."},
    {"odd", "gauge", .help = "1 if a group stands out from the others."},
};

const char *family_name(enum family family)
{
    return families[family].name;
}

static void put(struct exchange *out, const char *text)
{
    exchange_write(out, text, strlen(text));
}

static void put_name(struct exchange *out, const char *name)
{
    put(out, "welford_");
    put(out, name);
}

/* The format also escapes a newline, which no name or tag holds. */
static void put_label_value(struct exchange *out, struct text value)
{
    put(out, "=\"");
    size_t written = 0;
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] == '"' || value.data[i] == '\\') {
            exchange_write(out, value.data + written, i - written);
            put(out, "\\");
            written = i;
        }
    }
    exchange_write(out, value.data + written, value.size - written);
    put(out, "\"");
}

static void put_value(struct exchange *out, double value)
{
    put(out, " ");
    put(out, number_format(value, (char[NUMBER_TEXT_SIZE]){0}));
    put(out, "\n");
}

void exposition_put_family(struct exchange *out, const char *name, const char *type,
                           const char *help)
{
    const char *parts[] = {
        "# HELP welford_", name, " ", help, "\n# TYPE welford_", name, " ", type, "\n"};
    for (size_t i = 0; i < LENGTH(parts); i++)
        put(out, parts[i]);
}

void exposition_put_sample(struct exchange *out, const char *name, const char *const *labels,
                           double value)
{
    put_name(out, name);
    for (size_t i = 0; labels[i]; i += 2) {
        put(out, i == 0 ? "{" : ",");
        put(out, labels[i]);
        put_label_value(out, text_of(labels[i + 1]));
    }
    put(out, labels[0] ? "}" : "");
    put_value(out, value);
}

void exposition_put_gauge(struct exchange *out, const char *name, const char *help, double value)
{
    exposition_put_family(out, name, "gauge", help);
    exposition_put_sample(out, name, (const char *[]){NULL}, value);
}

/* ---- Tags as labels ---- */

/* Whether the byte at `i` needs no escape in a label's name. A capital after a small letter needs
 * one, because promtool rejects camelCase. */
static bool stands_as_is(struct text key, size_t i)
{
    unsigned char byte = (unsigned char)key.data[i];
    return byte < 0x80 && isalnum(byte) &&
           !(i > 0 && isupper(byte) && islower((unsigned char)key.data[i - 1]));
}

static bool is_plain_label(struct text key)
{
    static const char *const reserved[] = {"name", "job", "instance", "le", "quantile"};
    for (size_t i = 0; i < LENGTH(reserved); i++)
        if (text_equal(key, text_of(reserved[i])))
            return false;
    for (size_t i = 0; i < key.size; i++)
        if (key.data[i] != '_' && !stands_as_is(key, i))
            return false;
    /* Prometheus renames a label that its target also has to exported_NAME. */
    return isalpha((unsigned char)key.data[0]) && !text_opens_with(key, ESCAPED_PREFIX) &&
           !text_opens_with(key, "exported_");
}

static void put_escaped_key(struct exchange *out, struct text key)
{
    static const char hex[] = "0123456789ABCDEF";
    put(out, ESCAPED_PREFIX);
    for (size_t i = 0; i < key.size; i++) {
        unsigned char byte = (unsigned char)key.data[i];
        if (stands_as_is(key, i))
            exchange_write(out, key.data + i, 1);
        else if (byte == '_')
            put(out, "__");
        else
            exchange_write(out, (char[]){'_', hex[byte >> 4], hex[byte & 15]}, 3);
    }
}

/* To Prometheus, a label with an empty value is no label. */
static void put_tag(struct exchange *out, struct text key, struct text value)
{
    put(out, ",");
    if (value.size > 0 && is_plain_label(key))
        exchange_write(out, key.data, key.size);
    else
        put_escaped_key(out, key);
    if (value.size > 0)
        put_label_value(out, value);
    else
        put(out, "_empty=\"true\"");
}

/* ---- Series ---- */

void exposition_open_family(struct exchange *out, enum family family)
{
    exposition_put_family(out, families[family].name, families[family].type, families[family].help);
}

static double value_in(enum family family, const Welford__Statistics *series)
{
    switch (family) {
    case FAMILY_QUANTILES_COVERED:
        return figures_covered(series->figures);
    case FAMILY_QUANTILES_ERROR:
        return figures_error(series->figures);
    case FAMILY_VALUE:
        return series->value;
    case FAMILY_SCORE:
        return series->score;
    case FAMILY_ODD:
        return series->odd;
    default:
        return statistic_of(series, (struct statistic){.kind = families[family].statistic});
    }
}

/* `quantile` is the value of that label, or NULL for none. */
static void put_series_sample(struct exchange *out, enum family family,
                              const Welford__Statistics *series, const char *quantile, double value)
{
    if (isnan(value))
        return;
    put_name(out, families[family].name);
    put(out, "{name");
    put_label_value(out, text_of_bytes(series->name));
    for (size_t i = 0; i < series->n_tags; i++)
        put_tag(out, text_of_bytes(series->tags[i]->key), text_of_bytes(series->tags[i]->value));
    if (quantile) {
        put(out, ",quantile");
        put_label_value(out, text_of(quantile));
    }
    put(out, "}");
    put_value(out, value);
}

void exposition_put_series(struct exchange *out, enum family family,
                           const Welford__Statistics *series)
{
    if (family != FAMILY_QUANTILE) {
        put_series_sample(out, family, series, NULL, value_in(family, series));
        return;
    }
    const Welford__Figures *figures = series->figures;
    char quantile[NUMBER_TEXT_SIZE];
    for (size_t i = 0; figures && i < figures->n_values; i++)
        put_series_sample(out, family, series, number_format(figures->quantiles[i], quantile),
                          figures->values[i]);
}
