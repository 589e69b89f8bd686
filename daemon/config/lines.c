#include "daemon/config/lines.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/base/alloc.h"
#include "proto/text.h"

/* Reads into `bytes`, which can hold one byte more than the limit. The file may be a pipe. */
static bool load(const char *path, char *bytes, struct error *error)
{
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(bytes, 1, LINES_MAX_BYTES + 1, file) : 0;
    int failure = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (failure)
        return error_set(error, REASON(BAD_REQUEST), "%s: %s", path, strerror(failure));
    if (size > LINES_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST), "%s: the file is over %d MiB", path,
                         LINES_MAX_BYTES >> 20);
    bytes[size] = '\0';
    if (strlen(bytes) == size)
        return true;
    unsigned number = 1;
    for (const char *at = bytes; *at; at++)
        number += *at == '\n';
    return error_set(error, REASON(BAD_REQUEST),
                     "%s:%u: a NUL byte, so the file is UTF-16 or not text: save it as UTF-8", path,
                     number);
}

/* Ends the line at `*next`, and moves `*next` to the one after it. */
static char *cut_line(char **next)
{
    char *line = *next, *end = line + strcspn(line, "\r\n");
    *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
    while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    /* A byte order mark is skipped on any line, since files get joined with cat. */
    line += text_bom_size(text_of(line));
    return line + strspn(line, " \t");
}

bool lines_read(const char *path, line_handler *handle, void *context, struct error *error)
{
    char *bytes = must_zalloc(LINES_MAX_BYTES + 1), *next = bytes;
    bool ok = load(path, bytes, error);
    for (unsigned number = 1; ok && *next; number++) {
        char *line = cut_line(&next);
        if (*line && !handle(context, line, number, error))
            ok = error_wrap(error, "%s:%u", path, number);
    }
    free(bytes);
    return ok;
}
