/* Runs config_read as main would, on words and files that a test gives. */
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/app/protocols.h"
#include "tests/unit/unit.h"

/* What the last run gave. */
static struct config config;
static struct error error;
static char printed[16384];

#define RUN(...) run((char *[]){"welfordd", __VA_ARGS__, NULL})

static inline enum config_outcome run(char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    config_free(&config);
    error = (struct error){0};

    fflush(stdout);
    int output = dup(STDOUT_FILENO), capture = memfd_create("printed", 0);
    dup2(capture, STDOUT_FILENO);
    enum config_outcome outcome = protocols_read_config(&config, argc, argv, &error);
    fflush(stdout);
    dup2(output, STDOUT_FILENO);
    memset(printed, 0, sizeof printed);
    assert_true(pread(capture, printed, sizeof printed - 1, 0) >= 0);
    close(output);
    close(capture);
    return outcome;
}

static inline const struct address *listen_address(void)
{
    return &((const struct port *)option_find(config.options.at, text_of("listen"))->field)
                ->address;
}

#define assert_runs(...)                                                                           \
    do {                                                                                           \
        if (RUN(__VA_ARGS__) != CONFIG_RUN)                                                        \
            fail_msg("did not run: %s", error.text);                                               \
    } while (0)

#define assert_refused(words, ...)                                                                 \
    do {                                                                                           \
        assert_int_equal(RUN(__VA_ARGS__), CONFIG_BAD);                                            \
        assert_contains(error.text, words);                                                        \
    } while (0)

/* Always the same path, so that a test can expect it in a message. */
#define FILE_DESCRIPTOR 99
#define FILE_PATH "/dev/fd/99"

static inline char *file_of_bytes(const char *bytes, size_t size)
{
    int file = memfd_create("file", 0);
    assert_int_equal(write(file, bytes, size), size);
    dup2(file, FILE_DESCRIPTOR);
    close(file);
    return FILE_PATH;
}

static inline char *file_of(const char *text)
{
    return file_of_bytes(text, strlen(text));
}

/* `before`, then `count` times x, then `after`. Valid until the next call. */
static inline char *padded(const char *before, size_t count, const char *after)
{
    static char text[32768];
    memset(text, 'x', sizeof text);
    memcpy(text, before, strlen(before)); // NOLINT(bugprone-not-null-terminated-result)
    memcpy(text + strlen(before) + count, after, strlen(after) + 1);
    return text;
}
