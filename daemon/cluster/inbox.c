#include "daemon/cluster/inbox.h"

#define INBOX_MAX_BYTES (32u << 20)

void inbox_init(struct inbox *inbox)
{
    *inbox = (struct inbox){0};
    pthread_mutex_init(&inbox->lock, NULL);
    condition_init(&inbox->arrived);
    condition_init(&inbox->emptied);
}

static size_t series_bytes(const struct letter *letter)
{
    return letter->piece ? letter->piece->size : changes_bytes(&letter->changes);
}

void inbox_post(struct inbox *inbox, struct letter letter)
{
    size_t bytes = series_bytes(&letter);
    pthread_mutex_lock(&inbox->lock);
    while (bytes > 0 && inbox->bytes > INBOX_MAX_BYTES && !inbox->closed)
        pthread_cond_wait(&inbox->emptied, &inbox->lock);
    inbox->bytes += bytes;
    if (inbox->closed)
        letter_free(&letter);
    else
        vec_push(&inbox->letters, letter);
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->arrived);
}

uint64_t inbox_post_ticket(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    uint64_t ticket = ++inbox->ticket;
    /* A ticket stands for all before it, so askers cannot make the queue grow. */
    struct letters *letters = &inbox->letters;
    if (letters->count > 0 && letters->at[letters->count - 1].kind == LETTER_FRESH)
        letters->count--;
    vec_push(letters, (struct letter){LETTER_FRESH, .number = ticket});
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->arrived);
    return ticket;
}

void inbox_take(struct inbox *inbox, int64_t deadline_us, struct letters *letters)
{
    pthread_mutex_lock(&inbox->lock);
    if (inbox->letters.count == 0 && deadline_us > 0)
        condition_wait_until(&inbox->arrived, &inbox->lock, deadline_us);
    struct letters empty = *letters;
    *letters = inbox->letters;
    inbox->letters = empty;
    inbox->bytes = 0;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->emptied);
}

void inbox_close(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->closed = true;
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_signal(&inbox->emptied);
}

void inbox_free(struct inbox *inbox)
{
    for (size_t i = 0; i < inbox->letters.count; i++)
        letter_free(&inbox->letters.at[i]);
    vec_free(&inbox->letters);
    pthread_cond_destroy(&inbox->arrived);
    pthread_cond_destroy(&inbox->emptied);
    pthread_mutex_destroy(&inbox->lock);
}

void letter_free(struct letter *letter)
{
    changes_free(&letter->changes);
    piece_release(letter->piece);
    free(letter->request.data);
}
