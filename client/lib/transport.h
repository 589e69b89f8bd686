/* A byte stream to a server: all of the library's socket calls. Only transport_sleep blocks. */
#pragma once

#include "client/lib/servers.h"

enum io {
    IO_DONE,
    IO_AGAIN,
    IO_FAILED
};

struct transport {
    int fd; /* -1 while closed */
    const struct server *server;
    size_t endpoint;
    int64_t dial_deadline_ms;
};

#define TRANSPORT_CLOSED ((struct transport){.fd = -1})

/* Connects to the first of the server's endpoints that accepts. Call again after IO_AGAIN. */
enum io transport_dial(struct transport *transport, const struct server *server,
                       struct error *error);

/* Both add what they moved to `*done`. A send is IO_DONE once `*done` reaches `size`, and a receive
 * once any byte has come. */
enum io transport_send(struct transport *transport, const uint8_t *data, size_t size, size_t *done,
                       struct error *error);
enum io transport_receive(struct transport *transport, uint8_t *data, size_t size, size_t *done,
                          struct error *error);

/* Until there is something to read, room to write if `writing`, a signal, or the deadline. */
void transport_sleep(const struct transport *transport, bool writing, int64_t deadline_ms);

/* Sends nothing, so a forked child may call it. */
void transport_close(struct transport *transport);
