#include "daemon/transport/key_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "daemon/base/log.h"
#include "daemon/base/system.h"

#define LOOK_EVERY_US 500000
#define PATIENCE_US 250000

struct key_file {
    char *path;
    int signing; /* from signing_open */
    pthread_t thread;
    struct stat seen; /* at the last good reading; only the file's thread uses it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct key_reading last;
    uint64_t asked, answered;
    bool is_closed, has_ended;
};

/* Returns false once it is `due_us`. */
static bool await_change(struct key_file *file, int64_t due_us)
{
    return cond_wait_until(&file->changed, &file->lock, due_us);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Unless it is asked to, it does not read again a good file that has not changed. */
static void look(struct key_file *file, bool is_asked, struct key_reading *reading)
{
    struct stat now = {0};
    if (stat(file->path, &now) == 0 && !is_asked && !*reading->error.text &&
        now.st_ino == file->seen.st_ino && now.st_size == file->seen.st_size &&
        is_same_time(now.st_ctim, file->seen.st_ctim))
        return;
    file->seen = now;
    *reading = (struct key_reading){0};
    struct tree_key key;
    if (tree_key_read(file->path, &key, &reading->error) &&
        signing_offer(file->signing, &key, reading->signing_path, &reading->error))
        reading->key = key;
}

static void log_change(const struct key_reading *old, const struct key_reading *new)
{
    if (*new->error.text && strcmp(old->error.text, new->error.text) != 0)
        log_error("%s; this node can join no job until that is mended", new->error.text);
    else if (!*new->error.text && strcmp(old->key.fingerprint, new->key.fingerprint) != 0)
        log_info("the tree key for the next job has the fingerprint %s", new->key.fingerprint);
}

static void *follow(void *argument)
{
    struct key_file *file = argument;
    pthread_mutex_lock(&file->lock);
    while (!file->is_closed) {
        uint64_t asked = file->asked;
        bool is_asked = asked > file->answered;
        struct key_reading reading = file->last;
        pthread_mutex_unlock(&file->lock);
        look(file, is_asked, &reading);
        pthread_mutex_lock(&file->lock);
        if (!file->is_closed) /* or else the log's name for the node may be gone */
            log_change(&file->last, &reading);
        file->last = reading;
        file->answered = asked;
        pthread_cond_broadcast(&file->changed);
        int64_t due_us = clock_monotonic_us() + LOOK_EVERY_US;
        while (!file->is_closed && file->asked == asked && await_change(file, due_us))
            continue;
    }
    file->has_ended = true;
    pthread_cond_broadcast(&file->changed);
    pthread_mutex_unlock(&file->lock);
    return NULL;
}

struct key_file *key_file_open(const char *path)
{
    if (!path)
        return NULL;
    struct key_file *file = must_zalloc(sizeof *file);
    file->path = must_copy_string(path);
    file->signing = signing_open();
    error_format(&file->last.error, REASON(FAILED),
                 "--tree-key: the disk has yet to give the file");
    pthread_mutex_init(&file->lock, NULL);
    cond_init(&file->changed);
    file->thread = thread_start("tree key", follow, file);
    key_file_read(file);
    return file;
}

void key_file_close(struct key_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&file->lock);
    file->is_closed = true;
    pthread_cond_broadcast(&file->changed);
    int64_t due_us = clock_monotonic_us() + PATIENCE_US;
    while (!file->has_ended && await_change(file, due_us))
        continue;
    bool has_ended = file->has_ended;
    pthread_mutex_unlock(&file->lock);
    if (!has_ended) { /* the disk hangs, and the process is about to end */
        pthread_detach(file->thread);
        return;
    }
    pthread_join(file->thread, NULL);
    pthread_cond_destroy(&file->changed);
    pthread_mutex_destroy(&file->lock);
    if (file->signing >= 0)
        close(file->signing);
    free(file->path);
    free(file);
}

static struct key_reading get_reading(struct key_file *file, bool anew)
{
    if (!file)
        return (struct key_reading){0};
    pthread_mutex_lock(&file->lock);
    if (anew) {
        file->asked++;
        pthread_cond_broadcast(&file->changed);
        int64_t due_us = clock_monotonic_us() + PATIENCE_US;
        while (file->answered < file->asked && await_change(file, due_us))
            continue;
    }
    struct key_reading reading = file->last;
    pthread_mutex_unlock(&file->lock);
    return reading;
}

struct key_reading key_file_last(struct key_file *file)
{
    return get_reading(file, false);
}

struct key_reading key_file_read(struct key_file *file)
{
    return get_reading(file, true);
}
