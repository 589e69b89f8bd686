#include "daemon/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "proto/text.h"

static const char *_Atomic node_name;

void log_set_node(const char *name)
{
    node_name = name;
}

void log_line(enum log_level level, const char *format, ...)
{
    char text[1200], escaped[1500];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *name = node_name;
    const char *label = level == LOG_LEVEL_ERROR     ? "error: "
                        : level == LOG_LEVEL_WARNING ? "warning: "
                                                     : "";
    /* A terminal can inherit the variable from the service that opened it. */
    char priority[8] = "";
    if (getenv("JOURNAL_STREAM") && !isatty(STDERR_FILENO))
        snprintf(priority, sizeof priority, "<%d>", (int)level);
    fprintf(stderr, "%swelfordd%s%s: %s%s\n", priority, name ? " " : "", name ? name : "", label,
            text_escape(text_of(text), escaped, sizeof escaped));
}
