#include "daemon/base/mailbox.h"

#include "daemon/base/system.h"

void mailbox_init(struct mailbox *mailbox, size_t letter_size, void (*discard)(void *letter))
{
    *mailbox = (struct mailbox){.letter_size = letter_size, .discard = discard};
    pthread_mutex_init(&mailbox->lock, NULL);
    pthread_cond_init(&mailbox->emptied, NULL);
    cond_init(&mailbox->arrived);
}

void mailbox_post(struct mailbox *mailbox, void *letter, size_t bytes)
{
    pthread_mutex_lock(&mailbox->lock);
    while (bytes > 0 && mailbox->held_bytes > MAILBOX_MAX_BYTES && !mailbox->is_closed)
        pthread_cond_wait(&mailbox->emptied, &mailbox->lock);
    mailbox->held_bytes += bytes;
    if (mailbox->is_closed)
        mailbox->discard(letter);
    else
        vec_append(&mailbox->posted, letter, mailbox->letter_size);
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_signal(&mailbox->arrived);
}

void mailbox_wait(struct mailbox *mailbox, int64_t deadline_us)
{
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->posted.count == 0 && deadline_us > 0)
        cond_wait_until(&mailbox->arrived, &mailbox->lock, deadline_us);
    pthread_mutex_unlock(&mailbox->lock);
}

/* The two lists trade places, so that steady use allocates nothing. */
void *mailbox_take(struct mailbox *mailbox, size_t *count)
{
    struct letter_list empty = {mailbox->taken.at, 0, mailbox->taken.capacity};
    pthread_mutex_lock(&mailbox->lock);
    mailbox->taken = mailbox->posted;
    mailbox->posted = empty;
    mailbox->held_bytes = 0;
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_broadcast(&mailbox->emptied);
    *count = mailbox->taken.count / mailbox->letter_size;
    return mailbox->taken.at;
}

void mailbox_close(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    mailbox->is_closed = true;
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_broadcast(&mailbox->emptied);
}

void mailbox_free(struct mailbox *mailbox)
{
    for (size_t at = 0; at < mailbox->posted.count; at += mailbox->letter_size)
        mailbox->discard(mailbox->posted.at + at);
    vec_free(&mailbox->posted);
    vec_free(&mailbox->taken);
    pthread_cond_destroy(&mailbox->arrived);
    pthread_cond_destroy(&mailbox->emptied);
    pthread_mutex_destroy(&mailbox->lock);
}
