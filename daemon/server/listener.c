#include "daemon/server/listener.h"

#include <errno.h>
#include <unistd.h>

#define ACCEPTS_A_TURN 64
#define RETRY_MS 100

struct listener *listener_new(struct service *service, const struct connection_hooks *hooks,
                              int descriptor, const char address[ADDRESS_TEXT_SIZE])
{
    struct listener *listener = must_alloc(sizeof *listener);
    *listener = (struct listener){service, hooks, .descriptor = descriptor};
    pthread_mutex_init(&listener->lock, NULL);
    memcpy(listener->address, address, sizeof listener->address);
    return listener;
}

static void count_refusal(struct listener *listener, const char *why)
{
    struct error error;
    error_format(&error, REASON(CONNECTION_LIMIT), "a connection to %s: %s", listener->address,
                 why);
    refusals_add(&listener->service->refusals, &error, "a client");
}

static void hand_over(struct listener *listener, int descriptor)
{
    struct service *service = listener->service;
    if (service->connections >= service->max_connections + LISTENER_MAX_REFUSING) {
        count_refusal(listener, "this node is past its --max-connections");
        close(descriptor);
        return;
    }
    struct worker *idlest = service->workers[0];
    for (unsigned i = 1; i < service->config->threads; i++)
        if (service->workers[i]->load < idlest->load)
            idlest = service->workers[i];
    idlest->load++;
    bool over_limit = service->connections++ >= service->max_connections;
    worker_post(idlest, (struct worker_letter){LETTER_CONNECTION, descriptor, over_limit,
                                               .hooks = listener->hooks});
}

/* Returns false if the node is out of descriptors or memory. */
static bool accept_up_to(struct listener *listener, int count)
{
    pthread_mutex_lock(&listener->lock);
    int code = 0;
    for (int i = 0; i < count && code == 0 && listener->descriptor >= 0; i++) {
        int descriptor = accept4(listener->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (descriptor >= 0)
            hand_over(listener, descriptor);
        else
            code = errno;
    }
    pthread_mutex_unlock(&listener->lock);
    bool exhausted = code == EMFILE || code == ENFILE || code == ENOBUFS || code == ENOMEM;
    if (exhausted)
        count_refusal(listener, strerror(code));
    return !exhausted;
}

void listener_accept_waiting(struct listener *listener)
{
    accept_up_to(listener, SOMAXCONN + 1);
}

static void on_retry(uv_timer_t *retry);

static void on_waiting(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct listener *listener = poll->data;
    if (!accept_up_to(listener, ACCEPTS_A_TURN)) {
        uv_poll_stop(poll); /* the socket stays readable, so the loop would spin */
        uv_timer_start(&listener->retry, on_retry, RETRY_MS, 0);
    }
}

static void on_retry(uv_timer_t *retry)
{
    uv_poll_start(&((struct listener *)retry->data)->poll, UV_READABLE, on_waiting);
}

void listener_start(struct listener *listener, uv_loop_t *loop)
{
    uv_poll_init(loop, &listener->poll, listener->descriptor);
    uv_timer_init(loop, &listener->retry);
    listener->poll.data = listener->retry.data = listener;
    on_retry(&listener->retry);
}

void listener_close(struct listener *listener)
{
    if (listener->descriptor < 0)
        return;
    if (listener->poll.data) {
        uv_poll_stop(&listener->poll);
        uv_timer_stop(&listener->retry);
    }
    pthread_mutex_lock(&listener->lock);
    close(listener->descriptor);
    listener->descriptor = -1;
    pthread_mutex_unlock(&listener->lock);
}
