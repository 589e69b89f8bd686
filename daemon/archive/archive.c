#include "daemon/archive/archive.h"

#include <time.h>

#include "daemon/archive/reader.h"
#include "daemon/archive/upkeep.h"
#include "daemon/base/mailbox.h"

#define STOP_WITHIN_S 3
/* A thread that is stuck on the disk gets no more calls than this. Their callers turn elsewhere. */
#define MAX_WAITING_CALLS 4096

/* One of the two threads. A letter is a call, or NULL to only wake it. */
struct hand {
    struct archive *archive;
    struct mailbox mailbox;
    atomic_uint waiting;
    pthread_t thread;
};

struct archive {
    struct vault vault;
    struct reader reader;
    struct upkeep upkeep;
    const char **adopted;
    struct hand reading, writing;

    pthread_mutex_t lock;
    struct snapshot *snapshot; /* the newest, or NULL */
    atomic_bool is_stopping;
};

static struct snapshot *hold_newest(struct archive *archive)
{
    pthread_mutex_lock(&archive->lock);
    struct snapshot *snapshot = archive->snapshot ? snapshot_hold(archive->snapshot) : NULL;
    pthread_mutex_unlock(&archive->lock);
    return snapshot;
}

static void take_call(struct hand *hand, Piece__Call *call)
{
    struct archive *archive = hand->archive;
    if (hand == &archive->reading) {
        reader_receive(&archive->reader, call, clock_monotonic_us());
    } else {
        upkeep_receive(&archive->upkeep, call, clock_monotonic_us() / 1000);
        message_free(call);
    }
}

static void *run(void *argument)
{
    struct hand *hand = argument;
    struct archive *archive = hand->archive;
    for (int64_t due_us = 0; !archive->is_stopping;) {
        mailbox_wait(&hand->mailbox, due_us);
        size_t count;
        Piece__Call **calls = mailbox_take(&hand->mailbox, &count);
        hand->waiting -= (unsigned)count;
        for (size_t i = 0; i < count; i++)
            if (calls[i])
                take_call(hand, calls[i]);
        struct snapshot *snapshot = hold_newest(archive);
        int64_t now_us = clock_monotonic_us();
        due_us = hand == &archive->reading
                     ? reader_step(&archive->reader, snapshot, now_us)
                     : 1000 * upkeep_step(&archive->upkeep, snapshot, now_us / 1000);
        due_us = int64_min(due_us, now_us + HOUR_MS * 1000);
        snapshot_release(snapshot);
    }
    return NULL;
}

static void post(struct hand *hand, Piece__Call *call)
{
    if (hand->waiting >= (call ? MAX_WAITING_CALLS : 1)) {
        message_free(call);
        return;
    }
    hand->waiting++;
    mailbox_post(&hand->mailbox, &call, 0);
}

static void free_letter(void *letter)
{
    message_free(*(Piece__Call **)letter);
}

static void start(struct archive *archive, struct hand *hand, const char *name)
{
    hand->archive = archive;
    mailbox_init(&hand->mailbox, sizeof(Piece__Call *), free_letter);
    hand->thread = thread_start(name, run, hand);
}

struct archive *archive_start(const struct archive_setup *setup)
{
    struct archive *archive = must_zalloc(sizeof *archive);
    Piece__Report *const *stores = setup->stores->reports;
    archive->adopted = must_zalloc(setup->stores->n_reports * sizeof *archive->adopted);
    for (size_t i = 1; i < setup->stores->n_reports; i++)
        archive->adopted[i - 1] = stores[i]->path;
    vault_init(&archive->vault, stores[0]->path[0] ? stores[0]->path : NULL);
    archive->reader = (struct reader){&archive->vault, .switchboard = setup->switchboard};
    upkeep_init(&archive->upkeep,
                &(struct upkeep_setup){&archive->vault, setup->most_bytes, archive->adopted,
                                       setup->switchboard, setup->report});
    pthread_mutex_init(&archive->lock, NULL);
    start(archive, &archive->reading, "archive reader");
    start(archive, &archive->writing, "archive writer");
    return archive;
}

void archive_publish(struct archive *archive, struct snapshot *snapshot)
{
    pthread_mutex_lock(&archive->lock);
    snapshot_release(archive->snapshot);
    archive->snapshot = snapshot_hold(snapshot);
    pthread_mutex_unlock(&archive->lock);
    /* The other nodes' threads have nothing to do that could not wait for their timers. */
    if (snapshot->holds_history) {
        post(&archive->reading, NULL);
        post(&archive->writing, NULL);
    }
}

void archive_receive(struct archive *archive, const struct piece *piece)
{
    Piece__Call *call = piece_unpack(piece);
    post(call->kind == CALL(CHUNK) ? &archive->writing : &archive->reading, call);
}

bool archive_stop(struct archive *archive)
{
    archive->is_stopping = true;
    post(&archive->reading, NULL);
    post(&archive->writing, NULL);
    struct timespec deadline = {.tv_sec = time(NULL) + STOP_WITHIN_S};
    if (pthread_timedjoin_np(archive->reading.thread, NULL, &deadline) != 0 ||
        pthread_timedjoin_np(archive->writing.thread, NULL, &deadline) != 0)
        return false;
    mailbox_free(&archive->reading.mailbox);
    mailbox_free(&archive->writing.mailbox);
    reader_free(&archive->reader);
    upkeep_free(&archive->upkeep);
    vault_free(&archive->vault);
    snapshot_release(archive->snapshot);
    pthread_mutex_destroy(&archive->lock);
    free(archive->adopted);
    free(archive);
    return true;
}
