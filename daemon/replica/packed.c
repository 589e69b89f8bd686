#include "daemon/replica/packed.h"

#include <stddef.h>

#define FIELDS (sizeof(struct moments) / sizeof(double))

struct layout {
    uint8_t widths[FIELDS];
    uint8_t record_bytes;
};

struct packed {
    double base_us;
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

const struct packed *packed_new(struct cow *cow, const struct moments *moments, size_t count)
{
    struct layout layout = layout_of(moments, count);
    struct packed *packed =
        cow_alloc(cow, offsetof(struct packed, records) + count * layout.record_bytes);
    packed->base_us = moments[0].last_us;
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
