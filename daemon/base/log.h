/* The daemon's log. Any thread may write a line, which goes to standard error with the node's name
 * in front. Where JOURNAL_STREAM is set, the line starts with its priority, for systemd's
 * journal. */
#pragma once

#include <stdlib.h>

/* The numbers are syslog's priorities. */
enum log_level {
    LOG_LEVEL_ERROR = 3,
    LOG_LEVEL_WARNING = 4,
    LOG_LEVEL_INFO = 6,
};

/* Sets the name that lines begin with, or none for NULL. It is not copied, so it must stay valid
 * while any thread may log with it. */
void log_set_node(const char *name);

void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)

/* Logs an error and ends the process at once, which ends the job. */
#define log_fatal(...) (log_error(__VA_ARGS__), _Exit(1))
