#include "daemon/transport/pool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIN_PIECE_BYTES (32u << 10) /* the socket is as fast for less */

struct shared {
    uint8_t data[POOL_SLOTS][POOL_SLOT_BYTES];
    atomic_uint holders[POOL_SLOTS];
};

struct pool {
    atomic_uint references; /* in this process: its opener, and each piece */
    struct shared *shared;
};

struct pooled {
    struct piece piece;
    struct pool *pool;
    size_t place;
};

int pool_make_memory(void)
{
    int descriptor = memfd_create("welford-pool", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, sizeof(struct shared)) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

struct pool *pool_open(int descriptor)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || facts.st_size != sizeof(struct shared))
        return NULL;
    void *shared =
        mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return shared == MAP_FAILED ? NULL : must_copy(&(struct pool){1, shared}, sizeof(struct pool));
}

void pool_close(struct pool *pool)
{
    if (!pool || --pool->references > 0)
        return;
    munmap(pool->shared, sizeof *pool->shared);
    free(pool);
}

static void free_pooled(struct piece *piece)
{
    struct pooled *pooled = (struct pooled *)piece;
    pooled->pool->shared->holders[pooled->place]--;
    pool_close(pooled->pool);
    free(pooled);
}

static struct piece *wrap(struct pool *pool, size_t place, enum piece_kind kind, size_t size)
{
    struct pooled *pooled = must_alloc(sizeof *pooled);
    *pooled = (struct pooled){{1, kind, size, pool->shared->data[place], free_pooled}, pool, place};
    pool->references++;
    return &pooled->piece;
}

/* Takes the lowest free slot, so that only as much memory is touched as is in use at one time. */
static struct piece *take_slot(struct pool *pool, enum piece_kind kind, size_t size)
{
    if (!pool || size < MIN_PIECE_BYTES || size > POOL_SLOT_BYTES)
        return NULL;
    for (size_t place = 0; place < POOL_SLOTS; place++) {
        atomic_uint *holders = &pool->shared->holders[place];
        if (*holders == 0 && atomic_compare_exchange_strong(holders, &(unsigned){0}, 1))
            return wrap(pool, place, kind, size);
    }
    return NULL;
}

struct piece *pool_piece_new(struct pool *pool, enum piece_kind kind, size_t size)
{
    struct piece *piece = take_slot(pool, kind, size);
    return piece ? piece : piece_new(kind, size);
}

static bool is_in(const struct pool *pool, const struct piece *piece)
{
    return piece->free == free_pooled && ((const struct pooled *)piece)->pool == pool;
}

struct piece *pool_share(struct pool *pool, struct piece *piece)
{
    struct piece *copy = is_in(pool, piece) ? NULL : take_slot(pool, piece->kind, piece->size);
    if (!copy)
        return piece_hold(piece);
    memcpy(copy->data, piece->data, piece->size);
    return copy;
}

uint16_t pool_lend(struct pool *pool, const struct piece *piece)
{
    if (!is_in(pool, piece))
        return NO_SLOT;
    size_t place = ((const struct pooled *)piece)->place;
    pool->shared->holders[place]++;
    return (uint16_t)(place + 1);
}

struct piece *pool_borrow(struct pool *pool, uint16_t slot, enum piece_kind kind, size_t size)
{
    return pool && slot <= POOL_SLOTS && size <= POOL_SLOT_BYTES ? wrap(pool, slot - 1u, kind, size)
                                                                 : NULL;
}
