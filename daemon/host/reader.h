/* A reader: a thread of the sampler that reads one group of the host's files, and the calls by
 * which it does so. Each call first notes its path, so that a read that hangs can be named. */
#pragma once

#include <glob.h>
#include <pthread.h>

#include "daemon/base/alloc.h"
#include "daemon/host/report.h"
#include "proto/text.h"

#define READER_PATH_SIZE 256
#define READER_MAX_FILE_BYTES (16u << 20)

struct reader;

struct reader_kind {
    const char *name;
    /* Fills the reader's `report`. */
    void (*read)(struct reader *reader);
    size_t state_size;
    bool is_dear; /* it reads at a slower pace: see sampler.c */
};

extern const struct reader_kind host_cpu_reader, host_pressure_reader, host_memory_reader,
    host_disk_reader, host_network_reader, host_event_reader, host_space_reader,
    host_frequency_reader, host_throttle_reader, host_energy_reader, host_infiniband_reader,
    host_sensor_reader;

struct reader {
    const struct reader_kind *kind;
    void *state;      /* `state_size` bytes, all zero at first */
    bool must_rescan; /* in this reading it is to look for devices again */
    struct host_report report;
    VEC(char) buffer;

    /* The sampler's main thread reads the rest too. */
    pthread_mutex_t lock;
    char path[READER_PATH_SIZE]; /* of the call under way; empty between readings */
    unsigned seconds_in_call;    /* the main thread counts them */
};

/* A path in a temporary buffer, which is valid to the end of the enclosing block. */
#define READER_PATH(...) reader_format_path((char[READER_PATH_SIZE]){0}, __VA_ARGS__)
const char *reader_format_path(char out[READER_PATH_SIZE], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Call it before any other call that could hang. */
void reader_announce(struct reader *reader, const char *path);

/* Has status say that the path cannot be read, and why. */
void reader_complain(struct reader *reader, const char *path, const char *cause);

/* Reads from the file's start, and stops at `max_bytes`. The text is valid until the next read.
 * `*descriptor` is 0 at first, and keeps the file open between calls. On failure, errno says why.
 */
bool reader_read_kept(struct reader *reader, const char *path, int *descriptor, size_t max_bytes,
                      struct text *text);

/* The same, for a file that is closed again. */
bool reader_read(struct reader *reader, const char *path, size_t max_bytes, struct text *text);

/* Reads a file of /sys that holds a number, or the first number of a list such as 0-3,8. It leaves
 * the text of the last read valid. */
bool reader_read_number(struct reader *reader, const char *path, uint64_t *number);

bool reader_exists(struct reader *reader, const char *path);

/* Replaces `found`, which may be all zero, with the paths that match. {a,b} is allowed. */
void reader_glob(struct reader *reader, const char *pattern, glob_t *found);
