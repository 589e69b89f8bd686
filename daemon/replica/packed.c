#include "daemon/replica/packed.h"

#include <assert.h>
#include <stddef.h>

#include "daemon/stats/compact.h"

/* The records follow `starts`. If there are sketches, the offset of each one's end comes next, and
 * then the sketches. */
struct packed {
    int64_t base_us;
    uint32_t sketch_bytes;
    uint16_t count;
    uint16_t starts[]; /* the offset of each record, and of the last one's end */
};
_Static_assert(PACKED_MAX_SERIES <= UINT16_MAX / COMPACT_MAX_BYTES, "an offset has 16 bits");

static size_t head_bytes(size_t count)
{
    return offsetof(struct packed, starts) + (count + 1) * sizeof(uint16_t);
}

static size_t total_bytes(size_t count, size_t record_bytes, size_t sketch_bytes)
{
    return head_bytes(count) + record_bytes +
           (sketch_bytes ? count * sizeof(uint32_t) + sketch_bytes : 0);
}

static const char *record_at(const struct packed *packed, size_t place)
{
    return (const char *)packed + head_bytes(packed->count) + packed->starts[place];
}

static void write_sketches(char *ends, const struct text *sketches, size_t count)
{
    char *bytes = ends + count * sizeof(uint32_t);
    for (uint32_t i = 0, end = 0; i < count; i++) {
        memcpy(bytes + end, sketches[i].data, sketches[i].size);
        end += (uint32_t)sketches[i].size;
        memcpy(ends + i * sizeof end, &end, sizeof end);
    }
}

const struct packed *packed_new(struct cow *cow, const struct moments *moments,
                                const struct text *sketches, size_t count)
{
    assert(count > 0 && count <= PACKED_MAX_SERIES);
    /* Neighbours often come from one sender, at one time. */
    int64_t base_us = fabs(moments[0].last_us) < 0x1p62 ? (int64_t)moments[0].last_us : 0;
    char records[PACKED_MAX_SERIES * COMPACT_MAX_BYTES];
    uint16_t starts[PACKED_MAX_SERIES + 1] = {0};
    size_t sketch_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        char *end = compact_write(&moments[i], base_us, records + starts[i]);
        starts[i + 1] = (uint16_t)(end - records);
        sketch_bytes += sketches[i].size;
    }
    struct packed *packed = cow_alloc(cow, total_bytes(count, starts[count], sketch_bytes));
    packed->base_us = base_us;
    packed->sketch_bytes = (uint32_t)sketch_bytes;
    packed->count = (uint16_t)count;
    char *at = mempcpy(packed->starts, starts, (count + 1) * sizeof *starts);
    at = mempcpy(at, records, starts[count]);
    if (sketch_bytes)
        write_sketches(at, sketches, count);
    return packed;
}

const struct packed *packed_with(struct cow *cow, const struct packed *packed, size_t place,
                                 bool replaces, const struct moments *moments)
{
    size_t next = place + replaces, later = packed->count - next, count = place + 1 + later;
    assert(packed->sketch_bytes == 0 && count <= PACKED_MAX_SERIES);
    char record[COMPACT_MAX_BYTES];
    size_t size = (size_t)(compact_write(moments, packed->base_us, record) - record);
    size_t before = packed->starts[place];
    size_t after = (size_t)packed->starts[packed->count] - packed->starts[next];

    struct packed *copy = cow_alloc(cow, total_bytes(count, before + size + after, 0));
    memcpy(copy, packed, head_bytes(place));
    copy->count = (uint16_t)count;
    size_t shift = before + size - packed->starts[next];
    for (size_t i = 0; i <= later; i++)
        copy->starts[place + 1 + i] = (uint16_t)(packed->starts[next + i] + shift);
    char *at = mempcpy((char *)copy + head_bytes(count), record_at(packed, 0), before);
    memcpy(mempcpy(at, record, size), record_at(packed, next), after);
    return copy;
}

struct moments packed_read(const struct packed *packed, size_t place)
{
    struct moments moments;
    compact_read(record_at(packed, place), packed->base_us, &moments);
    return moments;
}

struct text packed_sketch(const struct packed *packed, size_t place)
{
    if (packed->sketch_bytes == 0)
        return NO_SKETCH;
    const char *ends = record_at(packed, packed->count);
    uint32_t start = 0, end;
    if (place > 0)
        memcpy(&start, ends + (place - 1) * sizeof start, sizeof start);
    memcpy(&end, ends + place * sizeof end, sizeof end);
    return (struct text){ends + packed->count * sizeof end + start, end - start};
}

size_t packed_bytes(const struct packed *packed)
{
    if (!packed)
        return 0;
    return COW_OVERHEAD_BYTES +
           total_bytes(packed->count, packed->starts[packed->count], packed->sketch_bytes);
}

size_t packed_sketch_bytes(const struct packed *packed)
{
    return packed ? packed->sketch_bytes : 0;
}
