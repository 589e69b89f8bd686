#include "client/cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* The buffer is small enough to stay in the cache from the read to the library's copy. */
#define BUFFER_BYTES ((size_t)4 * READER_MAX_BYTES)
#define PIPE_BYTES (1 << 20)
#define PIPE_SMALL_READ_BYTES 65536
#define QUIET_TICK_MS 50
#define GATHER_NS 100000

static bool fail(const struct input *input, struct error *error)
{
    return error_set(error, REASON(FAILED), "read %s: %s", TEXT_EXCERPT(text_of(input->name)),
                     strerror(errno));
}

bool input_open(struct input *input, const char *path, struct error *error)
{
    bool standard = !path || strcmp(path, "-") == 0;
    *input = (struct input){.name = standard ? "standard input" : path, .size = UINT64_MAX};
    input->fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (input->fd >= 0 && fstat(input->fd, &status) == 0) {
        input->start = lseek(input->fd, 0, SEEK_CUR);
        input->is_file = S_ISREG(status.st_mode) && input->start >= 0;
        if (S_ISFIFO(status.st_mode))
            fcntl(input->fd, F_SETPIPE_SZ, PIPE_BYTES); /* only for speed, so it may fail */
        if (S_ISDIR(status.st_mode))
            errno = EISDIR;
        else
            input->buffer = malloc(BUFFER_BYTES);
    }
    if (input->buffer)
        return true;
    fail(input, error);
    input_close(input);
    return false;
}

void input_close(struct input *input)
{
    if (input->fd > STDIN_FILENO)
        close(input->fd);
    free(input->buffer);
}

/* Reads more into the buffer: all that fits from a file, and what has come from a pipe. */
static bool fill(struct input *input, bool *at_end, struct error *error)
{
    struct pollfd readable = {.fd = input->fd, .events = POLLIN};
    /* Waking for each of a writer's small writes would slow both ends, so let them gather. */
    if (input->drained)
        nanosleep(&(struct timespec){.tv_nsec = GATHER_NS}, NULL);
    if (!input->is_file && poll(&readable, 1, QUIET_TICK_MS) <= 0)
        return true;
    do {
        uint64_t left = input->size - input->position;
        size_t free_bytes = BUFFER_BYTES - input->held;
        ssize_t got =
            read(input->fd, input->buffer + input->held, left < free_bytes ? left : free_bytes);
        if (got < 0)
            return errno == EINTR || errno == EAGAIN || fail(input, error);
        if (got == 0 && left > 0 && input->size != UINT64_MAX)
            return error_set(error, REASON(FAILED), "%s shrank after it was checked",
                             TEXT_EXCERPT(text_of(input->name)));
        *at_end = got == 0;
        input->drained = !input->is_file && (size_t)got < PIPE_SMALL_READ_BYTES;
        input->held += (size_t)got;
        input->position += (size_t)got;
    } while (input->is_file && !*at_end && input->held < BUFFER_BYTES);
    return true;
}

bool input_read(struct input *input, reader_format_fn *format, struct reader *reader,
                input_tick_fn *tick, struct error *error)
{
    for (;;) {
        bool at_end = input->is_whole;
        if (!at_end && !fill(input, &at_end, error))
            return false;
        size_t taken = format(reader, (struct text){input->buffer, input->held}, at_end);
        if (at_end || reader->stopped) {
            input->is_whole = at_end && input->held == input->position;
            return true;
        }
        input->held -= taken;
        memmove(input->buffer, input->buffer + taken, input->held);
        if (!tick(reader->sink->context)) {
            reader->stopped = true;
            return true;
        }
    }
}

bool input_rewind(struct input *input, struct error *error)
{
    input->size = input->position;
    /* A small file is not read again: a file in /proc would have changed. */
    if (input->is_whole)
        return true;
    input->position = input->held = 0;
    return lseek(input->fd, input->start, SEEK_SET) >= 0 || fail(input, error);
}
