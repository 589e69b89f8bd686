/* Asks the kernel what has passed on a TCP socket. This has a file of its own, because the kernel's
 * header clashes with one that libuv includes. */
#pragma once

#include <stdbool.h>

/* Whether any data has come in on a TCP socket, read or not. */
bool socket_has_received(int descriptor);

/* Whether its peer reset it before anything was sent to that peer. */
bool socket_was_reset_unanswered(int descriptor);
