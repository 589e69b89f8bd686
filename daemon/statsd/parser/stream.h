/* StatsD in a stream of lines, where a message need not end in a newline, and two lines can be one
 * sample. */
#pragma once

#include "daemon/intake/line_stream.h"
#include "daemon/statsd/parser/parser.h"

/* Their parser is a struct statsd. */
extern const struct line_hooks statsd_line_hooks;
