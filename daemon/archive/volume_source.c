/* Reads a volume's series. A volume is a row of groups. Each has the records of some series, and
 * then the list of their keys, so a search by key reads no records. */
#include <endian.h>
#include <fcntl.h>

#include "daemon/archive/volume.h"
#include "proto/key.h"

#define NO_GROUP SIZE_MAX
/* A read takes twice as much as the last one if it goes on from there, up to this. */
#define MAX_READ_AHEAD_BYTES (128u << 10)

struct cursor {
    struct source source;
    struct volume *volume;

    size_t group;
    struct bytes list;
    const char *next_entry;
    struct key_buffer key;
    uint64_t offset, size; /* of the series' records */
    uint32_t checksum;

    struct bytes buffer; /* has the file's bytes from `buffer_offset` on */
    uint64_t buffer_offset;
    const char *next_record, *records_end; /* NULL until the first is read */
    size_t bucket;
};

static void fail(struct cursor *cursor)
{
    cursor->volume->is_damaged = true;
    cursor->source.has_failed = true;
}

/* ---- Keys ---- */

static void take_entry(struct cursor *cursor)
{
    size_t shared = varint_read(&cursor->next_entry), rest = varint_read(&cursor->next_entry);
    memcpy(cursor->key.data + shared, cursor->next_entry, rest);
    cursor->key.size = shared + rest;
    cursor->source.key = key_text(&cursor->key);
    cursor->next_entry += rest;
    cursor->offset += cursor->size;
    cursor->size = varint_read(&cursor->next_entry);
    memcpy(&cursor->checksum, cursor->next_entry, sizeof cursor->checksum);
    cursor->next_entry += sizeof cursor->checksum;
    cursor->next_record = NULL;
}

static bool load_list(struct cursor *cursor, size_t group)
{
    const Piece__Contents *contents = cursor->volume->contents;
    if (group == cursor->group)
        return true;
    cursor->group = NO_GROUP;
    cursor->list.count = contents->sizes[group];
    vec_reserve(&cursor->list, cursor->list.count);
    if (!volume_read(cursor->volume, cursor->list.at, cursor->list.count,
                     contents->offsets[group]) ||
        XXH3_64bits(cursor->list.at, cursor->list.count) != contents->checksums[group])
        return false;
    cursor->group = group;
    return true;
}

/* Goes to the first series of that group, or of the next that is whole. */
static void enter(struct cursor *cursor, size_t group)
{
    const Piece__Contents *contents = cursor->volume->contents;
    for (; group < contents->n_offsets && !load_list(cursor, group); group++)
        fail(cursor);
    cursor->source.key.size = 0;
    if (group == contents->n_offsets)
        return;
    cursor->next_entry = cursor->list.at;
    cursor->offset =
        group ? contents->offsets[group - 1] + contents->sizes[group - 1] : strlen(VOLUME_TITLE);
    cursor->size = 0;
    take_entry(cursor);
}

static void next(struct source *source)
{
    struct cursor *cursor = (struct cursor *)source;
    if (cursor->next_entry < cursor->list.at + cursor->list.count)
        take_entry(cursor);
    else
        enter(cursor, cursor->group + 1);
}

/* The last group that does not begin above the key, or the first. */
static size_t group_of(const struct volume *volume, struct text key)
{
    size_t low = 0, high = volume->contents->n_offsets;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (text_compare(text_of(volume->first_keys[middle]), key) <= 0)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static void seek(struct source *source, struct text key)
{
    struct cursor *cursor = (struct cursor *)source;
    size_t group = group_of(cursor->volume, key);
    if (group != cursor->group || source->key.size == 0 || text_compare(source->key, key) >= 0)
        enter(cursor, group);
    while (source->key.size > 0 && text_compare(source->key, key) < 0)
        next(source);
}

static void expect_seek(struct source *source, struct text key)
{
    const struct cursor *cursor = (struct cursor *)source;
    const struct volume *volume = cursor->volume;
    size_t group = group_of(volume, key);
    if (group != cursor->group)
        posix_fadvise(volume->descriptor, (off_t)volume->contents->offsets[group],
                      volume->contents->sizes[group], POSIX_FADV_WILLNEED);
}

/* ---- Records ---- */

static bool is_buffered(const struct cursor *cursor)
{
    return cursor->offset >= cursor->buffer_offset &&
           cursor->offset + cursor->size <= cursor->buffer_offset + cursor->buffer.count;
}

static size_t size_to_read(const struct cursor *cursor)
{
    uint64_t end = cursor->buffer_offset + cursor->buffer.count;
    bool goes_on = cursor->buffer.count > 0 && cursor->offset >= cursor->buffer_offset &&
                   cursor->offset <= end + cursor->list.count;
    size_t ahead = goes_on ? size_min(2 * cursor->buffer.count, MAX_READ_AHEAD_BYTES) : 0;
    return size_max(cursor->size, size_min(ahead, volume_size(cursor->volume) - cursor->offset));
}

static void expect_read(struct source *source)
{
    const struct cursor *cursor = (struct cursor *)source;
    if (!is_buffered(cursor))
        posix_fadvise(cursor->volume->descriptor, (off_t)cursor->offset,
                      (off_t)size_to_read(cursor), POSIX_FADV_WILLNEED);
}

static bool load_records(struct cursor *cursor)
{
    if (!is_buffered(cursor)) {
        size_t size = size_to_read(cursor);
        vec_reserve(&cursor->buffer, size);
        cursor->buffer_offset = cursor->offset;
        cursor->buffer.count =
            volume_read(cursor->volume, cursor->buffer.at, size, cursor->offset) ? size : 0;
    }
    if (!is_buffered(cursor))
        return false;
    cursor->next_record = cursor->buffer.at + (cursor->offset - cursor->buffer_offset);
    cursor->records_end = cursor->next_record + cursor->size;
    cursor->bucket = 0;
    return (uint32_t)XXH3_64bits(cursor->next_record, cursor->size) == le32toh(cursor->checksum);
}

static bool read_record(struct source *source, struct record *record)
{
    struct cursor *cursor = (struct cursor *)source;
    if (!cursor->next_record && !load_records(cursor)) {
        fail(cursor);
        cursor->next_record = cursor->records_end = cursor->buffer.at;
    }
    if (cursor->next_record == cursor->records_end)
        return false;
    const Piece__Contents *contents = cursor->volume->contents;
    cursor->bucket += varint_read(&cursor->next_record);
    record_read(
        &cursor->next_record,
        (struct time_span){contents->from_ms[cursor->bucket], contents->to_ms[cursor->bucket]},
        record);
    return true;
}

static void free_cursor(struct source *source)
{
    struct cursor *cursor = (struct cursor *)source;
    vec_free(&cursor->list);
    vec_free(&cursor->buffer);
    free(cursor);
}

struct source *volume_source(struct volume *volume)
{
    struct cursor *cursor = must_zalloc(sizeof *cursor);
    cursor->source =
        (struct source){.seek = seek, next, read_record, expect_seek, expect_read, free_cursor};
    cursor->volume = volume;
    cursor->group = NO_GROUP;
    return &cursor->source;
}
