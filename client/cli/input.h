/* A push's file or pipe, fed to a reader in large chunks. It owns its descriptor and buffer. */
#pragma once

#include <sys/types.h>

#include "client/cli/readers/reader.h"

struct input {
    const char *name; /* for messages */
    int fd;
    bool is_file;      /* regular, so that it can be read twice */
    off_t start;       /* of a file: where standard input stood */
    uint64_t position; /* bytes read in this pass */
    uint64_t size;     /* of a file, after the first pass; else UINT64_MAX */
    char *buffer;
    size_t held;   /* bytes at the front of the buffer that the reader has yet to take */
    bool drained;  /* the last read found little in the pipe */
    bool is_whole; /* the buffer has all of the input */
};

/* Called between chunks, and several times a second while a pipe is quiet. Returns false to stop
 * reading. */
typedef bool input_tick_fn(void *context);

/* `path` is NULL or "-" for standard input. After a failure there is nothing to close. */
bool input_open(struct input *input, const char *path, struct error *error);
void input_close(struct input *input);

/* Reads to the end, or until the reader or `tick` stops: then `reader->stopped` is set. */
bool input_read(struct input *input, reader_format_fn *format, struct reader *reader,
                input_tick_fn *tick, struct error *error);

/* Returns to the start of a file that was read to its end. The next pass leaves out anything
 * appended since the first. */
bool input_rewind(struct input *input, struct error *error);
