/* Reads the series of one field of an InfluxDB line: MEASUREMENT.FIELD, with the line's tags. */
#pragma once

#include "daemon/intake/line_points.h"

hold_written_fn influx_series_hold;
