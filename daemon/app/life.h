/* A rank's life, on the main thread: it starts the other threads, takes the signals, accepts
 * connections and ends the job if a thread hangs. */
#pragma once

#include "daemon/config/config.h"

/* Returns the exit status. */
int life_run(const struct config *config);
