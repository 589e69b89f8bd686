#include "daemon/replica/deletes.h"

static const struct past_delete *at_place(const struct deletes *deletes, uint32_t place)
{
    const struct past_delete *const *link =
        cow_array_read(&deletes->ring, place, sizeof(struct past_delete *));
    return link ? *link : NULL;
}

const struct past_delete *deletes_read(const struct deletes *deletes, uint32_t number)
{
    return deletes->count - number < DELETES_KEPT ? at_place(deletes, number % DELETES_KEPT) : NULL;
}

void deletes_add(struct cow *cow, struct deletes *deletes, int64_t clock_ms, struct text request)
{
    struct past_delete *added = cow_alloc(cow, sizeof *added + request.size);
    *added = (struct past_delete){clock_ms, request.size};
    memcpy(added->request, request.data, request.size);
    const struct past_delete **link =
        cow_array_write(cow, &deletes->ring, ++deletes->count % DELETES_KEPT, sizeof *link);
    cow_retire(cow, *link);
    *link = added;
}

void deletes_clear(struct cow *cow, struct deletes *deletes)
{
    for (uint32_t place = 0; place < DELETES_KEPT; place++)
        cow_retire(cow, at_place(deletes, place));
    cow_array_clear(cow, &deletes->ring);
    deletes->count = 0;
}
