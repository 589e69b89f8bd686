#include "client/lib/files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/text.h"

#define FIRST_READ_BYTES 8192

struct reading {
    atomic_uint holders; /* the handle and the thread */
    atomic_bool is_done;
    char *token_path, *ca_path;
    struct contents token, authorities;
};

/* Returns an errno, or 0. It uses no FILE, whose lock a program's fflush(NULL) would wait for. */
static int read_all(int fd, size_t most_bytes, struct contents *contents)
{
    for (size_t capacity = 0; contents->size < most_bytes;) {
        if (contents->size == capacity) {
            capacity = capacity ? 2 * capacity : FIRST_READ_BYTES;
            capacity = capacity < most_bytes ? capacity : most_bytes;
            char *data = realloc(contents->data, capacity + 1);
            if (!data)
                return ENOMEM;
            contents->data = data;
        }
        ssize_t size = read(fd, contents->data + contents->size, capacity - contents->size);
        if (size < 0 && errno != EINTR)
            return errno;
        contents->size += size > 0 ? (size_t)size : 0;
        contents->data[contents->size] = '\0';
        if (size == 0)
            break;
    }
    return 0;
}

struct contents contents_read(const char *path, size_t most_bytes)
{
    struct contents contents = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct contents){.failure = errno};
    int failure = read_all(fd, most_bytes, &contents);
    close(fd);
    if (failure)
        contents_free(&contents);
    contents.failure = failure;
    return contents;
}

void contents_free(struct contents *contents)
{
    if (contents->data)
        explicit_bzero(contents->data, contents->size);
    free(contents->data);
    *contents = (struct contents){0};
}

/* It does not resolve links, since a file is often replaced by pointing a link elsewhere. */
char *path_pin(const char *path)
{
    struct stat facts;
    struct text text = text_of(path);
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || text_opens_with(text, "/dev/fd/") ||
        text_opens_with(text, "/proc/") || strcmp(path, "/dev/stdin") == 0)
        return NULL;
    if (*path == '/')
        return strdup(path);
    char *folder = getcwd(NULL, 0), *pinned;
    if (!folder || asprintf(&pinned, "%s/%s", folder, path) < 0)
        pinned = NULL;
    free(folder);
    return pinned;
}

static void reading_free(struct reading *reading)
{
    contents_free(&reading->token);
    contents_free(&reading->authorities);
    free(reading->token_path);
    free(reading->ca_path);
    free(reading);
}

void reading_drop(struct reading *reading)
{
    if (reading && --reading->holders == 0)
        reading_free(reading);
}

static void *run(void *argument)
{
    struct reading *reading = argument;
    if (reading->token_path)
        reading->token = contents_read(reading->token_path, TOKEN_FILE_MAX_BYTES);
    if (reading->ca_path)
        reading->authorities = contents_read(reading->ca_path, CA_FILE_MAX_BYTES);
    reading->is_done = true;
    reading_drop(reading);
    return NULL;
}

static bool start_thread(struct reading *reading)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, reading) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

struct reading *reading_start(const char *token_path, const char *ca_path)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return NULL;
    reading->holders = 2;
    if ((!token_path || (reading->token_path = strdup(token_path))) &&
        (!ca_path || (reading->ca_path = strdup(ca_path))) && start_thread(reading))
        return reading;
    reading_free(reading);
    return NULL;
}

bool reading_is_done(const struct reading *reading, const struct contents **token,
                     const struct contents **authorities)
{
    *token = &reading->token;
    *authorities = &reading->authorities;
    return reading->is_done;
}
