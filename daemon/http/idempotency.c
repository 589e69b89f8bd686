#include "daemon/http/idempotency.h"

#include <endian.h>
#include <gnutls/crypto.h>

#include "daemon/base/log.h"

#define HEADER "Idempotency-Key"
#define WARN_EVERY_MS (INT64_C(3600) * 1000)

static struct shared_receipts *lock_receipts(const struct worker *worker)
{
    struct shared_receipts *shared = protocol_node(&http_protocol, worker->service);
    pthread_mutex_lock(&shared->lock);
    return shared;
}

static void restore(void *receipts, const struct receipt *receipt)
{
    receipts_restore(receipts, receipt, clock_monotonic_us() / 1000);
}

bool idempotency_open(struct service *service, struct error *error)
{
    struct shared_receipts *shared = protocol_node(&http_protocol, service);
    pthread_mutex_init(&shared->lock, NULL);
    receipts_init(&shared->receipts);
    return store_read_receipts(service->store, restore, &shared->receipts, error);
}

void idempotency_close(struct service *service)
{
    receipts_free(&((struct shared_receipts *)protocol_node(&http_protocol, service))->receipts);
}

void idempotency_committed(struct worker *worker, const struct seal *seal)
{
    for (size_t i = 0; i < seal->receipts.count; i++) {
        struct shared_receipts *shared = lock_receipts(worker);
        receipts_committed(&shared->receipts, &seal->receipts.at[i], worker_now_ms(worker));
        pthread_mutex_unlock(&shared->lock);
    }
}

/* The token is no part of it, since a sender's token may be replaced between two tries. */
static bool digest_key(struct text key, struct receipt *receipt, struct error *error)
{
    uint64_t digest[4];
    int code = gnutls_hash_fast(GNUTLS_DIG_SHA256, key.data, key.size, digest);
    if (code != 0)
        return error_set(error, REASON(FAILED), "hash the " HEADER ": %s", gnutls_strerror(code));
    receipt->key[0] = le64toh(digest[0]);
    receipt->key[1] = le64toh(digest[1]);
    return true;
}

bool idempotency_read(struct idempotency *idempotency, const struct exchange *exchange,
                      struct receipt *receipt, struct error *error)
{
    const char *header = exchange_header(exchange, HEADER);
    if (!header)
        return true;
    struct text key = text_of(header);
    if (exchange_count_headers(exchange, HEADER) > 1)
        return error_set(error, REASON(BAD_REQUEST), "the " HEADER " is given twice");
    if (key.size == 0 || key.size > IDEMPOTENCY_KEY_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST), "an " HEADER " has 1 to %d bytes, not %zu",
                         IDEMPOTENCY_KEY_MAX_BYTES, key.size);
    idempotency->has_key = true;
    return digest_key(key, receipt, error);
}

void idempotency_digest_body(struct receipt *receipt, struct text body)
{
    receipt->body = XXH3_64bits(body.data, body.size);
}

/* A push forgets the receipts that are due, and no timer does, so an idle node writes nothing. */
static void expire(struct shared_receipts *shared, struct worker *worker)
{
    int64_t now_ms = worker_now_ms(worker);
    size_t marks = worker->intake.receipts.count;
    if (receipts_expire(&shared->receipts, &worker->intake, now_ms) && now_ms >= shared->warn_ms) {
        log_warning("so many pushes have an " HEADER " that keys are forgotten within %d minutes, "
                    "and a push that is sent again later counts twice. Send fewer, larger pushes",
                    (int)(RECEIPT_RECENT_MS / 60000));
        shared->warn_ms = now_ms + WARN_EVERY_MS;
    }
    if (worker->intake.receipts.count > marks)
        worker_flush(worker); /* a push with one of those keys waits for it */
}

enum receipt_outcome idempotency_take(struct idempotency *idempotency, struct worker *worker,
                                      struct receipt *receipt, bool can_commit)
{
    struct shared_receipts *shared = lock_receipts(worker);
    if (can_commit)
        expire(shared, worker);
    enum receipt_outcome outcome = receipts_take(&shared->receipts, receipt, &idempotency->entry);
    pthread_mutex_unlock(&shared->lock);
    return outcome;
}

void idempotency_mark(struct idempotency *idempotency, struct worker *worker,
                      const struct receipt *receipt)
{
    if (!idempotency->entry)
        return;
    struct shared_receipts *shared = lock_receipts(worker);
    receipt_mark(idempotency->entry, receipt, &worker->intake);
    pthread_mutex_unlock(&shared->lock);
}

void idempotency_release(struct idempotency *idempotency, struct worker *worker)
{
    if (!idempotency->entry)
        return;
    struct shared_receipts *shared = lock_receipts(worker);
    receipts_release(&shared->receipts, idempotency->entry, worker_now_ms(worker));
    pthread_mutex_unlock(&shared->lock);
    idempotency->entry = NULL;
}
