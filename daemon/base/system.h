/* Clocks, randomness and threads, for the modules that are not pure. */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "daemon/base/instant.h"

int64_t clock_monotonic_us(void);
int64_t clock_unix_us(void);
/* Reads both clocks, as nearly at once as it can. */
struct instant instant_now(void);

/* Polls the descriptors until one is ready, or until `due_us` on the monotonic clock. */
void descriptors_wait(struct pollfd *events, size_t count, int64_t due_us);

void random_fill(void *memory, size_t size);

/* Returns a random number that is never 0, so that 0 can mean "none". */
uint64_t random_id(void);

/* Starts a thread with SIGINT, SIGTERM and SIGUSR1 blocked, so that the main thread takes them. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);

/* A condition variable whose waits go by the monotonic clock. A wait returns false at `due_us`. */
void cond_init(pthread_cond_t *cond);
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t due_us);
