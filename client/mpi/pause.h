/* The reporter's sleep, which the program's thread can end, and which tells when the process was
 * stopped meanwhile. It takes no signal handler, since those belong to the program. */
#pragma once

#include <stdbool.h>

struct pause {
    int poller, event;
};

enum waking {
    WOKE_IN_TIME,
    WOKE_AFTER_STOP,
    WOKE_TO_END
};

bool pause_open(struct pause *pause);

/* The calling thread must block all signals. */
enum waking pause_sleep(const struct pause *pause, int ms);

/* Makes this sleep and all later ones return WOKE_TO_END. */
void pause_end(const struct pause *pause);
