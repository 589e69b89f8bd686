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
    bool skipping; /* the rest of a line that was too long */
    bool began;    /* its first line has ended */
    bool refused;  /* some of the last read */
};

/* Where to put the next bytes. `scratch` has STATSD_SCRATCH_BYTES. */
char *statsd_stream_space(const struct statsd_stream *stream, char *scratch, size_t *size);

/* Feeds the lines that `size` more bytes finish, unless this is not StatsD: then it must end. */
enum spoken statsd_stream_filled(struct statsd_stream *stream, struct statsd *statsd, char *scratch,
                                 size_t size);

/* Either frees the stream. After an orderly close an unfinished line counts; otherwise it may have
 * been cut short, and is refused with `error`. */
void statsd_stream_end(struct statsd_stream *stream, struct statsd *statsd);
void statsd_stream_abort(struct statsd_stream *stream, struct statsd *statsd,
                         const struct error *error);
