#include "daemon/archive/reading.h"

#include <assert.h>

#include "daemon/query/coverage.h"

/* An empty page costs a trip along the tree. One this often keeps the client from timing out. */
#define EMPTY_PAGE_US 1000000

/* ---- A query ---- */

/* In a comparison, a series that a damaged file has lost would look lower than those that it has
 * not. So there the whole file is left out. */
static bool open_query(struct reading *reading, const Welford__Query *query, struct vault *vault,
                       struct error *error)
{
    struct answer *answer = &reading->answer;
    if (!answer_init(answer, query, reading->snapshot, error))
        return false;
    if (period_need(answer->period, reading->snapshot) == NEED_ARCHIVE)
        view_open(&reading->view, reading->snapshot, vault, !query->compare);
    answer_begin(answer, reading->snapshot, reading->view.catalog ? &reading->view.past : NULL);
    return true;
}

static bool step_query(struct reading *reading, int64_t now_us, struct arena *arena,
                       Welford__Reply *reply, struct error *error)
{
    struct answer *answer = &reading->answer;
    Welford__Answer *page;
    if (!answer_step(answer, now_us, arena, &page, error))
        return false;
    bool is_empty = page && page->more && page->n_series == 0 && !page->coverage;
    if (!page || (is_empty && now_us - reading->page_us < EMPTY_PAGE_US))
        return true;
    reading->page_us = now_us;
    reply->body_case = WELFORD__REPLY__BODY_ANSWER;
    reply->answer = page;
    reading->is_done = !page->more && reading->repeats == 0;
    if (!page->more && !reading->is_done) {
        reading->repeats--;
        answer_begin(answer, reading->snapshot, answer->window.past);
    }
    return true;
}

/* ---- A backup ---- */

static Welford__Coverage *describe_backup(struct reading *reading, int64_t now_us,
                                          struct arena *arena)
{
    const struct snapshot *snapshot = reading->snapshot;
    Welford__Coverage *coverage =
        coverage_describe(snapshot, coverage_life(snapshot), now_us, arena);
    struct spans *gaps = &reading->view.past.gaps;
    history_list_hollow(&snapshot->history, gaps);
    spans_keep_within(gaps, (struct time_span){0, snapshot->clock_ms});
    coverage->n_gaps =
        coverage_list_spans(snapshot_unix_ms(snapshot, 0), gaps, arena, &coverage->gaps);
    coverage->no_keeper =
        snapshot->is_trimmed || (!snapshot->is_keeper && reading->view.catalog->n_files > 0);
    return coverage;
}

/* A damaged file is saved as it is, since most of it may be whole. */
static struct text save_files(struct reading *reading, struct arena *arena)
{
    for (; reading->file < reading->view.catalog->n_files; reading->file++) {
        struct held *held = &reading->view.files[reading->file];
        held->is_read = true;
        uint64_t offset = reading->scan.offset;
        struct text slice =
            held->volume ? volume_scan_next(&reading->scan, held->volume) : (struct text){0};
        if (slice.size > 0)
            return backup_write_file(&reading->backup, held->volume->digest, offset, slice, arena);
        volume_scan_free(&reading->scan);
    }
    reading->is_done = true;
    return backup_write_end(&reading->backup, arena);
}

static void step_backup(struct reading *reading, int64_t now_us, struct arena *arena,
                        Welford__Reply *reply)
{
    Welford__BackupPage *page = arena_message(arena, &welford__backup_page__descriptor);
    if (!reading->has_replied) {
        page->coverage = describe_backup(reading, now_us, arena);
        page->series = reading->snapshot->series_count;
    }
    struct text bytes = backup_write_state(&reading->backup, arena);
    page->data = text_to_bytes(bytes.size > 0 ? bytes : save_files(reading, arena));
    page->more = !reading->is_done;
    reply->body_case = WELFORD__REPLY__BODY_BACKUP;
    reply->backup = page;
}

/* ---- Either ---- */

bool reading_open(struct reading *reading, const Piece__Call *ask, struct snapshot *snapshot,
                  struct vault *vault, struct error *error)
{
    Welford__Request *request = welford__request__unpack(NULL, ask->data.len, ask->data.data);
    assert(request);
    reading->snapshot = snapshot_hold(snapshot);
    reading->repeats = ask->repeats;
    reading->is_backup = request->body_case == WELFORD__REQUEST__BODY_BACKUP;
    if (reading->is_backup) {
        reading->backup.state.snapshot = snapshot;
        view_open(&reading->view, snapshot, vault, true);
    }
    bool is_open = reading->is_backup || open_query(reading, request->query, vault, error);
    message_free(request);
    return is_open;
}

int64_t reading_lacking_ms(const struct reading *reading)
{
    struct time_span all = {INT64_MIN, INT64_MAX};
    return reading->view.catalog
               ? view_lacking_ms(&reading->view,
                                 reading->is_backup ? all : reading->answer.window.read)
               : 0;
}

bool reading_step(struct reading *reading, int64_t now_us, struct arena *arena,
                  Welford__Reply *reply, struct error *error)
{
    if (reading->is_backup)
        step_backup(reading, now_us, arena, reply);
    return reading->is_backup || step_query(reading, now_us, arena, reply, error);
}

void reading_close(struct reading *reading)
{
    answer_free(&reading->answer);
    volume_scan_free(&reading->scan);
    view_close(&reading->view);
    snapshot_release(reading->snapshot);
    memset(reading, 0, sizeof *reading);
}
