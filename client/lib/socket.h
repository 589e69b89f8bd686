/* Sending and receiving on a socket that does not block. */
#pragma once

#include <poll.h>

#include <stdint.h>

#include "proto/error.h"

enum io {
    IO_DONE,
    IO_AGAIN,
    IO_FAILED
};

/* Both add what they moved to `*done`. A send is IO_DONE once `*done` reaches `size`, and a receive
 * once any byte has come. */
enum io socket_send(int fd, const uint8_t *data, size_t size, size_t *done, struct error *error);
enum io socket_receive(int fd, uint8_t *data, size_t size, size_t *done, struct error *error);

/* Fills `error` with `action` and the text of the errno `code`. Returns IO_FAILED. */
enum io socket_fail(int code, const char *action, struct error *error);

/* Sleeps until one of the sockets is ready, or until a signal or the deadline. */
void socket_sleep(struct pollfd *watches, size_t count, int64_t deadline_ms);
