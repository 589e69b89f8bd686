/* Clocks, randomness and threads, for the modules that are not pure. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

int64_t clock_monotonic_us(void);
int64_t clock_unix_us(void);

void random_fill(void *memory, size_t size);

/* Returns a random number that is never 0, so that 0 can mean "none". */
uint64_t random_id(void);

/* Starts a thread with SIGINT, SIGTERM and SIGUSR1 blocked, so that the main thread takes them. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
