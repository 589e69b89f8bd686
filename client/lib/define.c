#include "client/lib/define.h"

#include "client/lib/tags.h"
#include "client/lib/wire.h"

#define DEFINE_BYTES ((size_t)64 << 10)

/* Returns the bytes that it appended, or 0 for a failure. */
static size_t append_series(struct connection *connection, uint32_t id, struct text key)
{
    struct tag parts[KEY_MAX_TAGS];
    Welford__Tag tags[KEY_MAX_TAGS], *pointers[KEY_MAX_TAGS];
    Welford__Series series = WELFORD__SERIES__INIT;
    series.id = id;
    series.name = text_to_bytes(key_name(key));
    series.n_tags = key_tags(key, parts);
    series.tags = pointers;
    tags_to_messages(parts, series.n_tags, tags, pointers);
    size_t size = welford__series__get_packed_size(&series);
    uint8_t *at = connection_append(connection, WIRE_SHORT_BYTES + size);
    if (!at)
        return 0;
    return WIRE_SHORT_BYTES + welford__series__pack(&series, wire_length(at, DEFINE_SERIES, size));
}

static uint32_t take_id(struct registry *registry, uint32_t *next_id)
{
    if (!next_id)
        return registry_take_undefined(registry);
    return *next_id < registry->count ? (*next_id)++ : NO_ID;
}

enum io define_queue(struct connection *connection, struct registry *registry, uint32_t *next_id)
{
    uint32_t id = take_id(registry, next_id);
    if (id == NO_ID)
        return IO_DONE;
    size_t size = WIRE_REQUEST_BYTES;
    if (!connection_append(connection, size))
        return IO_FAILED;
    while (id != NO_ID) {
        size_t added = append_series(connection, id, registry_key(registry, id));
        if (!added)
            return IO_FAILED;
        size += added;
        id = size < DEFINE_BYTES ? take_id(registry, next_id) : NO_ID;
    }
    wire_request(connection->out.data + connection->out.end - size, REQUEST_DEFINE, size);
    return IO_DONE;
}
