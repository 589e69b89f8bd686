#include "tests/sim/disk.h"

#include <assert.h>
#include <stdio.h>

struct disk *disk_new(uint64_t id, const char *host, const char *node, bool durable)
{
    struct disk *disk = must_zalloc(sizeof *disk);
    disk->id = id;
    disk->durable = durable;
    snprintf(disk->host, sizeof disk->host, "%s", host);
    snprintf(disk->node, sizeof disk->node, "%s", node);
    return disk;
}

static struct pieces copy_pieces(const struct pieces *pieces)
{
    struct pieces copy = {0};
    for (size_t i = 0; i < pieces->count; i++)
        vec_push(&copy, piece_hold(pieces->at[i]));
    return copy;
}

struct disk *disk_copy(const struct disk *disk)
{
    struct disk *copy = must_copy(disk, sizeof *disk);
    copy->plan = disk->plan ? piece_hold(disk->plan) : NULL;
    copy->roster = disk->roster ? piece_hold(disk->roster) : NULL;
    memset(&copy->journal, 0, sizeof copy->journal);
    for (size_t i = 0; i < disk->journal.count; i++)
        vec_push(&copy->journal, copy_pieces(&disk->journal.at[i]));
    copy->checkpoint = copy_pieces(&disk->checkpoint);
    copy->streams.at = must_copy(disk->streams.at, disk->streams.count * sizeof *disk->streams.at);
    copy->log.at = must_copy(disk->log.at, disk->log.count * sizeof *disk->log.at);
    copy->streams.capacity = disk->streams.count;
    copy->log.capacity = disk->log.count;
    for (size_t i = 0; i < disk->log.count; i++)
        copy->log.at[i].pieces = copy_pieces(&disk->log.at[i].pieces);
    return copy;
}

void disk_free(struct disk *disk)
{
    if (!disk)
        return;
    disk_drop_state(disk);
    piece_release(disk->plan);
    disk_trim(disk, disk->trimmed + disk->journal.count);
    vec_free(&disk->journal);
    vec_free(&disk->streams);
    free(disk);
}

static Piece__Settlement *settlement_of(const struct disk *disk, struct arena *arena)
{
    if (!disk->plan)
        return NULL;
    const Piece__Plan *plan =
        arena_unpack(arena, &piece__plan__descriptor, disk->plan->data, disk->plan->size);
    return plan->settlement;
}

Piece__Report *disk_report(const struct disk *disk, struct arena *arena)
{
    Piece__Report *report = arena_message(arena, &piece__report__descriptor);
    report->store = disk->id;
    report->node = arena_copy_string(arena, disk->node);
    report->host = arena_copy_string(arena, disk->host);
    if (!disk->durable)
        return report;
    report->path = report->node;
    report->next_generation = disk->next_generation;
    report->settlement = settlement_of(disk, arena);
    report->trimmed = disk->trimmed;
    report->last = disk->last;
    report->stored_epoch = disk->stored_epoch;
    if (disk->roster)
        report->roster = (ProtobufCBinaryData){disk->roster->size, disk->roster->data};
    return report;
}

uint64_t disk_cluster(const struct disk *disk)
{
    struct arena arena = {0};
    const Piece__Settlement *settlement = settlement_of(disk, &arena);
    uint64_t cluster = settlement ? settlement->cluster : 0;
    arena_free(&arena);
    return cluster;
}

size_t disk_log_bytes(const struct disk *disk)
{
    size_t bytes = 0;
    for (size_t i = 0; i < disk->log.count; i++)
        for (size_t p = 0; p < disk->log.at[i].pieces.count; p++)
            bytes += disk->log.at[i].pieces.at[p]->size;
    return bytes;
}

static void commit_mark(struct disk *disk, const struct stream_mark *mark)
{
    for (size_t i = 0; i < disk->streams.count; i++)
        if (disk->streams.at[i].stream == mark->stream)
            vec_remove(&disk->streams, i, 1);
    if (!mark->forget)
        vec_push(&disk->streams, (struct stream_mark){.stream = mark->stream,
                                                      .batch = mark->batch,
                                                      .refused = mark->refused});
}

void disk_commit(struct disk *disk, const struct seal *seal)
{
    disk->last += !changes_are_empty(&seal->changes);
    if (!disk->durable)
        return;
    struct changes_cursor cursor = {.changes = &seal->changes};
    struct pieces record = {0};
    for (struct piece *part; (part = changes_pack(&cursor));)
        vec_push(&record, part);
    if (record.count > 0)
        vec_push(&disk->journal, record);
    for (size_t i = 0; i < seal->marks.count; i++)
        commit_mark(disk, &seal->marks.at[i]);
}

uint64_t disk_record_after(const struct pieces *record, uint64_t delta)
{
    if (record->at[0]->kind != PIECE_MERGED)
        return delta - 1;
    Piece__Merged *merged = piece_unpack(record->at[0]);
    uint64_t after = merged->after;
    message_free(merged);
    return after;
}

void disk_merge(struct disk *disk, uint64_t delta, const struct pieces *pieces)
{
    uint64_t after = disk_record_after(pieces, delta);
    if (after < disk->trimmed)
        return;
    for (; after < delta; after++)
        pieces_release(&disk->journal.at[after - disk->trimmed]);
    disk->journal.at[delta - 1 - disk->trimmed] = copy_pieces(pieces);
}

void disk_trim(struct disk *disk, uint64_t delta)
{
    assert(delta <= disk->last);
    for (; disk->trimmed < delta; disk->trimmed++) {
        pieces_release(&disk->journal.at[0]);
        vec_remove(&disk->journal, 0, 1);
    }
}

static void set_roster(struct disk *disk, struct piece *roster, uint64_t epoch)
{
    piece_release(disk->roster);
    disk->roster = roster ? piece_hold(roster) : NULL;
    disk->roster_epoch = epoch;
}

void disk_log(struct disk *disk, uint64_t epoch, const struct pieces *pieces)
{
    assert(epoch > disk->stored_epoch && disk->checkpoint.count > 0);
    struct logged_epoch logged = {.number = epoch};
    for (size_t i = 0; i < pieces->count; i++) {
        if (pieces->at[i]->kind == PIECE_ROSTER)
            set_roster(disk, pieces->at[i], epoch);
        else
            vec_push(&logged.pieces, piece_hold(pieces->at[i]));
    }
    vec_push(&disk->log, logged);
    disk->stored_epoch = epoch;
}

void disk_compact(struct disk *disk, const struct snapshot *snapshot)
{
    pieces_release(&disk->checkpoint);
    struct snapshot_writer writer = {.snapshot = snapshot};
    for (struct piece *piece; (piece = snapshot_write_next(&writer));)
        vec_push(&disk->checkpoint, piece);
    while (disk->log.count > 0 && disk->log.at[0].number <= snapshot->epoch) {
        pieces_release(&disk->log.at[0].pieces);
        vec_remove(&disk->log, 0, 1);
    }
    if (disk->roster_epoch <= snapshot->epoch)
        set_roster(disk, snapshot->roster, snapshot->epoch);
    if (disk->stored_epoch < snapshot->epoch)
        disk->stored_epoch = snapshot->epoch;
}

void disk_drop_state(struct disk *disk)
{
    pieces_release(&disk->checkpoint);
    for (size_t i = 0; i < disk->log.count; i++)
        pieces_release(&disk->log.at[i].pieces);
    vec_free(&disk->log);
    set_roster(disk, NULL, 0);
    disk->stored_epoch = 0;
}
