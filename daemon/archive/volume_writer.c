#include "daemon/archive/volume_writer.h"

#include <endian.h>

#include "daemon/archive/volume.h"

/* Each group's first key stays in a keeper's memory, and a search reads one list of keys. */
#define GROUP_SERIES 256

static void put(struct volume_writer *writer, const void *data, size_t size)
{
    vec_append(&writer->out, data, size);
    writer->size += size;
}

void volume_writer_add(struct volume_writer *writer, size_t bucket, const struct moments *moments,
                       struct text sketch)
{
    bytes_add_varint(&writer->records, bucket - writer->bucket);
    writer->bucket = bucket;
    record_write(&(struct record){writer->buckets->at[bucket], *moments, sketch}, &writer->records);
}

static void end_group(struct volume_writer *writer)
{
    vec_push(&writer->offsets, writer->size);
    vec_push(&writer->sizes, (uint32_t)writer->list.count);
    vec_push(&writer->checksums, XXH3_64bits(writer->list.at, writer->list.count));
    put(writer, writer->list.at, writer->list.count);
    writer->list.count = writer->last_key.count = writer->listed = 0;
}

static void list_series(struct volume_writer *writer, struct text key)
{
    size_t shared = 0;
    while (shared < size_min(key.size, writer->last_key.count) &&
           key.data[shared] == writer->last_key.at[shared])
        shared++;
    bytes_add_varint(&writer->list, shared);
    bytes_add_varint(&writer->list, key.size - shared);
    vec_append(&writer->list, key.data + shared, key.size - shared);
    bytes_add_varint(&writer->list, writer->records.count);
    uint32_t checksum = htole32((uint32_t)XXH3_64bits(writer->records.at, writer->records.count));
    vec_append(&writer->list, &checksum, sizeof checksum);
    writer->last_key.count = 0;
    vec_append(&writer->last_key, key.data, key.size);
}

void volume_writer_end_series(struct volume_writer *writer, struct text key)
{
    if (writer->records.count == 0)
        return;
    if (writer->size == 0)
        put(writer, VOLUME_TITLE, strlen(VOLUME_TITLE));
    if (writer->listed++ == 0) {
        vec_append(&writer->first_keys, key.data, key.size);
        vec_push(&writer->first_keys, '\0');
    }
    list_series(writer, key);
    put(writer, writer->records.at, writer->records.count);
    writer->records.count = writer->bucket = 0;
    if (writer->listed == GROUP_SERIES)
        end_group(writer);
}

void volume_writer_finish(struct volume_writer *writer)
{
    if (writer->size == 0)
        return;
    if (writer->listed > 0)
        end_group(writer);
    Piece__Contents contents = PIECE__CONTENTS__INIT;
    size_t count = contents.n_from_ms = contents.n_to_ms = writer->buckets->count;
    contents.from_ms = must_alloc(2 * count * sizeof(int64_t));
    contents.to_ms = contents.from_ms + count;
    for (size_t i = 0; i < count; i++) {
        contents.from_ms[i] = writer->buckets->at[i].from_ms;
        contents.to_ms[i] = writer->buckets->at[i].to_ms;
    }
    contents.first_keys =
        text_to_bytes((struct text){writer->first_keys.at, writer->first_keys.count});
    contents.n_offsets = contents.n_sizes = contents.n_checksums = writer->offsets.count;
    contents.offsets = writer->offsets.at;
    contents.sizes = writer->sizes.at;
    contents.checksums = writer->checksums.at;

    uint8_t *bytes = must_alloc(piece__contents__get_packed_size(&contents));
    size_t size = piece__contents__pack(&contents, bytes);
    put(writer, bytes, size);
    put(writer, &(struct volume_end){htole64(size), htole64(XXH3_64bits(bytes, size))},
        sizeof(struct volume_end));
    free(bytes);
    free(contents.from_ms);
}

void volume_writer_free(struct volume_writer *writer)
{
    struct bytes *all[] = {&writer->out, &writer->records, &writer->list, &writer->last_key,
                           &writer->first_keys};
    for (size_t i = 0; i < LENGTH(all); i++)
        vec_free(all[i]);
    vec_free(&writer->offsets);
    vec_free(&writer->checksums);
    vec_free(&writer->sizes);
    *writer = (struct volume_writer){0};
}
