#include "daemon/archive/checker.h"

/* This pace reads 10 GB in under two hours, and takes a few thousandths of a core. */
#define SCAN_BYTES (1u << 20)
#define SCAN_MS 500

static struct volume *find_due(const struct vault *vault, int64_t now_ms)
{
    struct volume *oldest = NULL;
    for (size_t i = 0; i < vault->volumes.count; i++) {
        struct volume *volume = vault->volumes.at[i];
        if (!volume->is_damaged && volume->check_due_ms <= now_ms &&
            (!oldest || volume->check_due_ms < oldest->check_due_ms))
            oldest = volume;
    }
    return oldest;
}

static void scan(struct checker *checker, const struct vault *vault, int64_t now_ms)
{
    for (size_t bytes = 0; bytes < SCAN_BYTES;) {
        if (!checker->volume && !(checker->volume = find_due(vault, now_ms)))
            return;
        if (!checker->scan.hash)
            volume_hold(checker->volume);
        struct text slice = volume_scan_next(&checker->scan, checker->volume);
        bytes += vault_disk_bytes(slice.size);
        /* A hold on a volume that has been removed would keep its space on the disk. */
        if (slice.size == 0 || vault_find(vault, checker->volume->digest) != checker->volume) {
            checker->volume->check_due_ms = now_ms + DAY_MS;
            checker_free(checker);
        }
    }
}

int64_t checker_step(struct checker *checker, struct vault *vault, int64_t now_ms)
{
    if (now_ms >= checker->list_due_ms) {
        checker->list_due_ms = now_ms + CHECKER_LIST_MS;
        if (vault_list(vault, &checker->error))
            checker->error.text[0] = '\0';
    }
    if (now_ms >= checker->scan_due_ms) {
        checker->scan_due_ms = now_ms + SCAN_MS;
        scan(checker, vault, now_ms);
    }
    return checker->volume ? checker->scan_due_ms : checker->list_due_ms;
}

void checker_free(struct checker *checker)
{
    volume_release(checker->volume);
    checker->volume = NULL;
    volume_scan_free(&checker->scan);
}
