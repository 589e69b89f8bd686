/* A node on loopback that a test plays by hand, on the handle's own thread. */
#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/welford.h"
#include "proto/frame.h"
#include "tests/unit/unit.h"

#define assert_ok(call) assert_int_equal(call, WELFORD_OK)
#define assert_count(handle, name, n)                                                              \
    assert_int_equal(welford_count(handle, WELFORD_COUNT_##name), n)
#define MOCK_SAY(mock, KIND, field, ...)                                                           \
    mock_say(mock, &(Welford__Reply){PROTOBUF_C_MESSAGE_INIT(&welford__reply__descriptor),         \
                                     WELFORD__REPLY__BODY_##KIND,                                  \
                                     {.field = __VA_ARGS__}})

struct mock {
    int listener, peer;
    char address[32];
    welford *handle; /* stepped while the mock waits, unless NULL */
    Welford__Request *last_request;
    size_t last_frame_bytes;
};

static inline struct mock mock_listen(void)
{
    struct mock mock = {.listener = socket(AF_INET, SOCK_STREAM, 0), .peer = -1};
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    assert_int_equal(bind(mock.listener, (void *)&address, sizeof address), 0);
    assert_int_equal(listen(mock.listener, 8), 0);
    getsockname(mock.listener, (void *)&address, &(socklen_t){sizeof address});
    snprintf(mock.address, sizeof mock.address, "127.0.0.1:%d", ntohs(address.sin_port));
    return mock;
}

static inline void mock_await(struct mock *mock, int fd)
{
    for (int turn = 0; poll(&(struct pollfd){fd, POLLIN, 0}, 1, turn > 0) == 0; turn++) {
        assert_true(turn < 10000);
        if (mock->handle)
            welford_poll(mock->handle);
    }
}

static inline void mock_read(struct mock *mock, uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        mock_await(mock, mock->peer);
        ssize_t count = read(mock->peer, data + done, size - done);
        assert_true(count > 0);
        done += (size_t)count;
    }
}

/* The next request but a Flush, which must be of `kind`. Valid until the next. */
#define mock_hear(mock, kind) mock_hear_case(mock, WELFORD__REQUEST__BODY_##kind)
static inline Welford__Request *mock_hear_case(struct mock *mock, Welford__Request__BodyCase kind)
{
    static uint8_t frame[FRAME_MAX_BYTES];
    do {
        welford__request__free_unpacked(mock->last_request, NULL);
        mock_read(mock, frame, FRAME_HEADER_BYTES);
        size_t length = frame_length(frame);
        mock_read(mock, frame, length);
        mock->last_frame_bytes = FRAME_HEADER_BYTES + length;
        mock->last_request = welford__request__unpack(NULL, length, frame);
        assert_non_null(mock->last_request);
    } while (mock->last_request->body_case == WELFORD__REQUEST__BODY_FLUSH);
    assert_int_equal(mock->last_request->body_case, kind);
    return mock->last_request;
}

static inline void mock_say(struct mock *mock, const Welford__Reply *reply)
{
    uint8_t frame[1024];
    size_t size = frame_pack(&reply->base, frame);
    assert_int_equal(write(mock->peer, frame, size), size);
}

static inline Welford__Hello *mock_accept(struct mock *mock)
{
    close(mock->peer);
    mock_await(mock, mock->listener);
    mock->peer = accept(mock->listener, NULL, NULL);
    return mock_hear(mock, HELLO)->hello;
}

static inline void mock_hear_batch(struct mock *mock, uint64_t number, double value)
{
    Welford__Batch *batch = mock_hear(mock, BATCH)->batch;
    assert_int_equal(batch->number, number);
    assert_int_equal(batch->n_values, 1);
    assert_double_is(batch->values[0], value);
}

static inline void mock_welcome(struct mock *mock, uint64_t store, bool resumed, uint64_t last)
{
    Welford__Welcome welcome = WELFORD__WELCOME__INIT;
    welcome.store_id = store;
    welcome.stream_id = 7;
    welcome.resumed = resumed;
    welcome.last_batch = last;
    MOCK_SAY(mock, WELCOME, welcome, &welcome);
}

static inline void mock_ack(struct mock *mock, uint64_t batch, uint64_t refused)
{
    Welford__Ack ack = WELFORD__ACK__INIT;
    ack.batch = batch;
    ack.refused = refused;
    MOCK_SAY(mock, ACK, ack, &ack);
}

static inline void mock_refuse(struct mock *mock, reason_t reason)
{
    Welford__Error error = WELFORD__ERROR__INIT;
    error.reason = reason;
    error.message = "not here";
    error.closing = true;
    MOCK_SAY(mock, ERROR, error, &error);
}

static inline void mock_stop(struct mock *mock)
{
    close(mock->listener);
    close(mock->peer);
    welford__request__free_unpacked(mock->last_request, NULL);
}
