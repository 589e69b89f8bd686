#include "daemon/replica/packed.h"

#include <stddef.h>

#define FIELDS (sizeof(struct moments) / sizeof(double))

struct layout {
    uint8_t widths[FIELDS];
    uint8_t record_bytes;
};

/* If there are sketches, `records` goes on with the offset of each one's end, and then with them.
 */
struct packed {
    double base_us;
    uint32_t sketch_bytes;
    uint8_t count;
    struct layout layout;
    char records[];
};

union fields {
    struct moments moments;
    double values[FIELDS];
    uint64_t bits[FIELDS];
};

static union fields fields_of(const struct moments *moments, size_t place)
{
    union fields fields = {moments[place]};
    fields.moments.last_us -= moments[0].last_us;
    return fields;
}

static struct layout layout_of(const struct moments *moments, size_t count)
{
    uint64_t set[FIELDS] = {0}, lost[FIELDS] = {0};
    for (size_t i = 0; i < count; i++) {
        union fields wide = fields_of(moments, i), narrow;
        for (size_t field = 0; field < FIELDS; field++) {
            narrow.values[field] = (float)wide.values[field];
            set[field] |= wide.bits[field];
            lost[field] |= wide.bits[field] ^ narrow.bits[field];
        }
    }
    struct layout layout = {0};
    for (size_t field = 0; field < FIELDS; field++) {
        layout.widths[field] = lost[field] ? sizeof(double) : set[field] ? sizeof(float) : 0;
        layout.record_bytes += layout.widths[field];
    }
    return layout;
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
    struct layout layout = layout_of(moments, count);
    size_t sketch_bytes = 0;
    for (size_t i = 0; i < count; i++)
        sketch_bytes += sketches[i].size;
    size_t series_bytes = layout.record_bytes + (sketch_bytes ? sizeof(uint32_t) : 0);
    struct packed *packed =
        cow_alloc(cow, offsetof(struct packed, records) + count * series_bytes + sketch_bytes);
    packed->base_us = moments[0].last_us;
    packed->sketch_bytes = (uint32_t)sketch_bytes;
    packed->count = (uint8_t)count;
    packed->layout = layout;
    char *at = packed->records;
    for (size_t i = 0; i < count; i++) {
        union fields fields = fields_of(moments, i);
        for (size_t field = 0; field < FIELDS; at += layout.widths[field++]) {
            if (layout.widths[field] == sizeof(double))
                memcpy(at, &fields.values[field], sizeof(double));
            else if (layout.widths[field] == sizeof(float))
                memcpy(at, &(float){(float)fields.values[field]}, sizeof(float));
        }
    }
    if (sketch_bytes)
        write_sketches(at, sketches, count);
    return packed;
}

struct moments packed_read(const struct packed *packed, size_t place)
{
    union fields fields;
    const char *at = packed->records + place * packed->layout.record_bytes;
    for (size_t field = 0; field < FIELDS; at += packed->layout.widths[field++]) {
        float narrow = 0;
        if (packed->layout.widths[field] == sizeof narrow)
            memcpy(&narrow, at, sizeof narrow);
        fields.values[field] = narrow;
        if (packed->layout.widths[field] == sizeof(double))
            memcpy(&fields.values[field], at, sizeof(double));
    }
    fields.moments.last_us += packed->base_us;
    return fields.moments;
}

struct text packed_sketch(const struct packed *packed, size_t place)
{
    if (packed->sketch_bytes == 0)
        return NO_SKETCH;
    const char *ends = packed->records + (size_t)packed->count * packed->layout.record_bytes;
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
    size_t each = packed->layout.record_bytes + (packed->sketch_bytes ? sizeof(uint32_t) : 0);
    return COW_OVERHEAD_BYTES + sizeof *packed + packed->count * each + packed->sketch_bytes;
}

size_t packed_sketch_bytes(const struct packed *packed)
{
    return packed ? packed->sketch_bytes : 0;
}
