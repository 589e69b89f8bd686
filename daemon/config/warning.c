#include "daemon/config/warning.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "daemon/config/lines.h"
#include "proto/text.h"

typedef VEC(char) buffer;

static bool on_line(void *context, char *line, unsigned number, struct error *error)
{
    (void)number, (void)error;
    buffer *joined = context;
    if (joined->count > 0)
        vec_push(joined, ' ');
    vec_append(joined, line, strlen(line));
    return true;
}

void warning_read(const char *path, char text[WARNING_SIZE])
{
    text[0] = '\0';
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return;
    buffer joined = {0};
    struct error error;
    if (!lines_read(path, on_line, &joined, &error)) {
        error_prefix(&error, "--warnings");
        text_escape(text_of(error.text), text, WARNING_SIZE);
    } else if (joined.count > 0) {
        text_escape((struct text){joined.at, joined.count}, text, WARNING_SIZE);
    }
    vec_free(&joined);
}
