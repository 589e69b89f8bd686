#include "daemon/native/parser/request.h"

/* A batch with more runs is left to protobuf-c: its runs are short, and copying them costs
 * little. */
#define MAX_RUNS 64

/* A field's first byte: its number in welford.proto, and its wire type. */
#define VARINT(number) ((number) << 3)
#define BYTES(number) ((number) << 3 | 2)

struct field {
    uint8_t tag;
    uint64_t number;
    struct text bytes;
};

/* Takes one field off `rest`. Returns false for anything but a one-byte tag with a varint or with
 * bytes. A length has at most five bytes, as in protobuf-c. */
static bool take_field(struct text *rest, struct field *field)
{
    const uint8_t *at = (const uint8_t *)rest->data, *end = at + rest->size;
    if (at == end)
        return false;
    *field = (struct field){.tag = *at++};
    bool has_bytes = (field->tag & 0x87) == 2;
    if (!has_bytes && (field->tag & 0x87) != 0)
        return false;
    for (unsigned shift = 0, more = 1; more; shift += 7) {
        if (at == end || shift >= (has_bytes ? 35 : 63))
            return false;
        field->number |= (uint64_t)(*at & 0x7f) << shift;
        more = *at++ & 0x80;
    }
    size_t size = has_bytes ? field->number : 0;
    if (size > (size_t)(end - at))
        return false;
    field->bytes = (struct text){(const char *)at, size};
    *rest = (struct text){(const char *)at + size, (size_t)(end - at) - size};
    return true;
}

/* Points a message's column at the field's bytes, with no copy. It is false for a column that comes
 * in parts, or ends within an item. */
#define BORROW(message, column, field)                                                             \
    (!(message)->column && (field).bytes.size % sizeof *(message)->column == 0 &&                  \
     ((message)->n_##column = (field).bytes.size / sizeof *(message)->column,                      \
      (message)->column = (void *)(field).bytes.data))

static bool borrow_run(Welford__Run *run, struct text rest)
{
    for (struct field field; rest.size > 0;) {
        if (!take_field(&rest, &field))
            return false;
        if (field.tag == VARINT(1))
            run->id = (uint32_t)field.number;
        else if (!(field.tag == BYTES(2) ? BORROW(run, f64, field)
                                         : field.tag == BYTES(3) && BORROW(run, f32, field)))
            return false;
    }
    return true;
}

static bool borrow_field(Welford__Batch *batch, const struct field *field, struct arena *arena)
{
    switch (field->tag) {
    case VARINT(1):
        batch->number = field->number;
        return true;
    case BYTES(2):
        if (batch->n_runs == MAX_RUNS)
            return false;
        batch->runs[batch->n_runs] = arena_message(arena, &welford__run__descriptor);
        return borrow_run(batch->runs[batch->n_runs++], field->bytes);
    case BYTES(3):
        return BORROW(batch, ids, *field);
    case BYTES(4):
        return BORROW(batch, values, *field);
    case BYTES(7):
        return BORROW(batch, column_ids, *field);
    default:
        return false;
    }
}

/* Decodes a batch of unweighted runs and scattered samples in place. Returns NULL for any other
 * frame, which protobuf-c then decodes. */
static const Welford__Request *borrow(struct arena *arena, struct text frame)
{
    struct field field;
    if (!take_field(&frame, &field) || field.tag != BYTES(3) || frame.size > 0)
        return NULL;
    Welford__Request *request = arena_message(arena, &welford__request__descriptor);
    request->body_case = WELFORD__REQUEST__BODY_BATCH;
    request->batch = arena_message(arena, &welford__batch__descriptor);
    request->batch->runs = ARENA_ARRAY(arena, Welford__Run *, MAX_RUNS);
    for (struct text rest = field.bytes; rest.size > 0;)
        if (!take_field(&rest, &field) || !borrow_field(request->batch, &field, arena))
            return NULL;
    return request;
}

const Welford__Request *request_unpack(struct arena *arena, struct text frame)
{
    const Welford__Request *request = borrow(arena, frame);
    return request ? request
                   : arena_unpack(arena, &welford__request__descriptor, (const uint8_t *)frame.data,
                                  frame.size);
}
