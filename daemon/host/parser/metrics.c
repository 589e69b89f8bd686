#include "daemon/host/parser/metrics.h"

#include <math.h>

#define GAUGE(id, name) {"host." name, false},
#define COUNTER(id, name) {"host." name, true},

const struct host_series host_series[] = {HOST_METRICS(GAUGE, COUNTER)};

void host_values_clear(struct host_values *values)
{
    for (int metric = 0; metric < HOST_METRIC_COUNT; metric++)
        values->of[metric] = NAN;
}

void host_values_add(struct host_values *values, enum host_metric metric, double value)
{
    if (!isnan(value))
        values->of[metric] = isnan(values->of[metric]) ? value : values->of[metric] + value;
}

void host_values_raise(struct host_values *values, enum host_metric metric, double value)
{
    values->of[metric] = fmax(values->of[metric], value);
}
