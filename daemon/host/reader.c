#include "daemon/host/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/host/parser/words.h"

#define READ_BYTES 16384

const char *reader_format_path(char out[READER_PATH_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out, READER_PATH_SIZE, format, arguments);
    va_end(arguments);
    return out;
}

void reader_announce(struct reader *reader, const char *path)
{
    pthread_mutex_lock(&reader->lock);
    snprintf(reader->path, sizeof reader->path, "%s", path);
    reader->seconds_in_call = 0;
    pthread_mutex_unlock(&reader->lock);
}

void reader_complain(struct reader *reader, const char *path, const char *cause)
{
    snprintf(reader->report.trouble, sizeof reader->report.trouble, "cannot read %s: %s",
             TEXT_EXCERPT(text_of(path)), cause);
}

static void close_file(int *descriptor)
{
    int cause = errno;
    if (*descriptor > 0)
        close(*descriptor);
    *descriptor = 0;
    errno = cause;
}

/* /proc gives about a page at a time, so only an empty read is the end. */
static bool read_all(struct reader *reader, int descriptor, size_t max_bytes, struct text *text)
{
    size_t size = 0;
    ssize_t got;
    do {
        vec_reserve(&reader->buffer, size + READ_BYTES);
        got = pread(descriptor, reader->buffer.at + size,
                    size_min(reader->buffer.capacity, max_bytes) - size, (off_t)size);
        size += got > 0 ? (size_t)got : 0;
    } while (got > 0 && size < max_bytes);
    *text = (struct text){reader->buffer.at, size};
    return got >= 0;
}

bool reader_read_kept(struct reader *reader, const char *path, int *descriptor, size_t max_bytes,
                      struct text *text)
{
    reader_announce(reader, path);
    if (*descriptor == 0)
        *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = *descriptor > 0 && read_all(reader, *descriptor, max_bytes, text);
    if (!is_read)
        close_file(descriptor);
    return is_read;
}

bool reader_read(struct reader *reader, const char *path, size_t max_bytes, struct text *text)
{
    int descriptor = 0;
    bool is_read = reader_read_kept(reader, path, &descriptor, max_bytes, text);
    close_file(&descriptor);
    return is_read;
}

bool reader_read_number(struct reader *reader, const char *path, uint64_t *number)
{
    reader_announce(reader, path);
    char digits[32] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = descriptor >= 0 && read(descriptor, digits, sizeof digits - 1) > 0;
    close_file(&descriptor);
    return is_read && words_take_number(&(struct text){digits, strcspn(digits, ",-")}, number);
}

bool reader_exists(struct reader *reader, const char *path)
{
    reader_announce(reader, path);
    return access(path, F_OK) == 0;
}

void reader_glob(struct reader *reader, const char *pattern, glob_t *found)
{
    reader_announce(reader, pattern);
    globfree(found);
    *found = (glob_t){0};
    glob(pattern, GLOB_BRACE, NULL, found);
}
