/* Clocks, randomness and threads, for the modules that are not pure. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

int64_t clock_monotonic_us(void);
int64_t clock_unix_us(void);

void random_fill(void *memory, size_t size);

/* Never 0. */
uint64_t random_id(void);

/* Signals stay with the main thread. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
