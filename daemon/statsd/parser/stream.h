/* Cuts one connection's bytes into StatsD lines. They are read into memory that all connections of
 * a worker share, and only an unfinished line is kept. All zero is empty. */
#pragma once

#include "daemon/statsd/parser/parser.h"

#define STATSD_SCRATCH_BYTES (256u * 1024)

/* What a connection's first line shows it to speak. */
enum spoken {
    SPOKEN_STATSD,
    SPOKEN_NATIVE,
    SPOKEN_HTTP,
    SPOKEN_TLS,
};

struct statsd_stream {
    VEC(char) unfinished;
    bool skipping; /* it is discarding the rest of a line that was too long */
    bool began;    /* its first line has ended */
    bool refused;  /* something in the last read was refused */
};

/* Returns where to read the next bytes to, and sets `size` to how many fit. `scratch` is the
 * worker's shared buffer, of STATSD_SCRATCH_BYTES. */
char *statsd_stream_space(const struct statsd_stream *stream, char *scratch, size_t *size);

/* Takes `size` bytes that were read, and feeds the lines that they finish. If it returns anything
 * but SPOKEN_STATSD, it has fed nothing and the connection must end. */
enum spoken statsd_stream_filled(struct statsd_stream *stream, struct statsd *statsd, char *scratch,
                                 size_t size);

/* Both free the stream's memory. statsd_stream_end is for an orderly close, after which an
 * unfinished line counts. statsd_stream_abort refuses that line with `error`, as it may have been
 * cut short. */
void statsd_stream_end(struct statsd_stream *stream, struct statsd *statsd);
void statsd_stream_abort(struct statsd_stream *stream, struct statsd *statsd,
                         const struct error *error);
