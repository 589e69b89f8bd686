/* Cuts one connection's bytes into lines, for a protocol such as StatsD or Graphite. They are read
 * into memory that all connections of a worker share, and only an unfinished line is kept. All zero
 * is empty. */
#pragma once

#include "daemon/base/alloc.h"
#include "proto/error.h"
#include "proto/text.h"

#define LINE_MAX_BYTES (64u << 10) /* without its line end */
#define LINE_SCRATCH_BYTES (256u * 1024)
#define LINE_PADDING 128 /* how many bytes can be read after the lines that are fed */

/* What a connection's first line shows it to speak. */
enum spoken {
    SPOKEN_LINES,
    SPOKEN_NATIVE,
    SPOKEN_HTTP,
    SPOKEN_TLS,
};

/* What a protocol does with the lines. `parser` is its own. */
struct line_hooks {
    /* Takes whole lines, of which the last needs no newline. It must refuse one that is longer than
     * LINE_MAX_BYTES. Returns whether it refused anything. */
    bool (*feed)(void *parser, struct text lines);
    /* Counts as refused a line that cannot be fed. */
    void (*refuse)(void *parser, struct text line, const struct error *error);
    /* Optional: moves the cut between what is fed now and the rest, which waits for the next read.
     * The cut is otherwise after the last newline. */
    void (*move_cut)(struct text *lines, struct text *rest);
};

struct line_stream {
    VEC(char) unfinished;
    bool skipping; /* it is discarding the rest of a line that was too long */
    bool began;    /* its first line has ended */
    bool refused;  /* something in the last read was refused */
};

/* Returns where to read the next bytes to, and sets `size` to how many fit. `scratch` is the
 * worker's shared buffer, of LINE_SCRATCH_BYTES. */
char *line_stream_space(const struct line_stream *stream, char *scratch, size_t *size);

/* Takes `size` bytes that were read, and feeds the lines that they finish. If it returns anything
 * but SPOKEN_LINES, it has fed nothing and the connection must end. */
enum spoken line_stream_filled(struct line_stream *stream, const struct line_hooks *hooks,
                               void *parser, char *scratch, size_t size);

/* Both free the stream's memory. line_stream_end is for an orderly close, after which an unfinished
 * line counts. line_stream_abort refuses that line with `error`, as it may have been cut short. */
void line_stream_end(struct line_stream *stream, const struct line_hooks *hooks, void *parser);
void line_stream_abort(struct line_stream *stream, const struct line_hooks *hooks, void *parser,
                       const struct error *error);
