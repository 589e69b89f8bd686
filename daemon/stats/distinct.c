#include "daemon/stats/distinct.h"

#include <math.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/stats/sketch_format.h"

#define HASH_BITS (64 - ENTRY_TAG_BITS)

/* A hash's high bits choose a register. That holds the highest rank of the other bits so far: one
 * more than their leading zeros. Four registers take three bytes. */
#define INDEX_BITS 16
#define RANK_BITS (HASH_BITS - INDEX_BITS)
#define REGISTERS (1u << INDEX_BITS)
#define REGISTER_BITS 6
#define REGISTER_MASK ((1u << REGISTER_BITS) - 1)
#define REGISTERS_BYTES (REGISTERS * REGISTER_BITS / 8)

struct set {
    bool is_exact;
    size_t count;
    uint64_t hashes[DISTINCT_EXACT_MAX];    /* while it is exact, in rising order */
    uint8_t registers[REGISTERS_BYTES + 1]; /* once it is not */
};

uint64_t distinct_hash(struct text member)
{
    return XXH3_64bits(member.data, member.size) >> ENTRY_TAG_BITS;
}

/* ---- Registers ---- */

static unsigned register_at(const uint8_t *registers, size_t index)
{
    size_t bit = index * REGISTER_BITS;
    unsigned high = bit % 8 > 8 - REGISTER_BITS ? registers[bit / 8 + 1] : 0;
    return (registers[bit / 8] | high << 8) >> bit % 8 & REGISTER_MASK;
}

static void raise_register(uint8_t *registers, size_t index, unsigned rank)
{
    size_t bit = index * REGISTER_BITS;
    unsigned old = register_at(registers, index);
    unsigned change = (old ^ (rank > old ? rank : old)) << bit % 8;
    registers[bit / 8] ^= (uint8_t)change;
    registers[bit / 8 + 1] ^= (uint8_t)(change >> 8);
}

static void register_hashes(struct set *set, const uint64_t *hashes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t rest = hashes[i] << (64 - RANK_BITS) | UINT64_C(1) << (63 - RANK_BITS);
        raise_register(set->registers, hashes[i] >> RANK_BITS, (unsigned)__builtin_clzll(rest) + 1);
    }
}

/* Works on eight registers at once. With every other one masked out, each has a spare bit above it,
 * which a subtraction clears where that register is the smaller. */
static void merge_registers(uint8_t *into, const uint8_t *other)
{
    const uint64_t ones = 0x001001001001, lanes = ones * REGISTER_MASK;
    for (size_t at = 0; at < REGISTERS_BYTES; at += REGISTER_BITS) {
        uint64_t a = 0, b = 0, larger = 0;
        memcpy(&a, into + at, REGISTER_BITS);
        memcpy(&b, other + at, REGISTER_BITS);
        for (unsigned shift = 0; shift <= REGISTER_BITS; shift += REGISTER_BITS) {
            uint64_t x = a >> shift & lanes, y = b >> shift & lanes;
            uint64_t keep =
                (((x | ones << REGISTER_BITS) - y) >> REGISTER_BITS & ones) * REGISTER_MASK;
            larger |= ((x & keep) | (y & ~keep)) << shift;
        }
        memcpy(into + at, &larger, REGISTER_BITS);
    }
}

/* ---- Merging ---- */

static void add_registers(struct set *set, const uint8_t *registers)
{
    if (!set->is_exact) {
        merge_registers(set->registers, registers);
        return;
    }
    set->is_exact = false;
    memcpy(set->registers, registers, REGISTERS_BYTES);
    set->registers[REGISTERS_BYTES] = 0;
    register_hashes(set, set->hashes, set->count);
}

/* `hashes` are in rising order, and may repeat. */
static void add_hashes(struct set *set, const uint64_t *hashes, size_t count)
{
    if (!set->is_exact) {
        register_hashes(set, hashes, count);
        return;
    }
    uint64_t both[2 * DISTINCT_EXACT_MAX];
    size_t size = 0;
    for (size_t i = 0, k = 0; i < set->count || k < count;) {
        bool is_own = k == count || (i < set->count && set->hashes[i] < hashes[k]);
        both[size] = is_own ? set->hashes[i++] : hashes[k++];
        size += size == 0 || both[size] != both[size - 1];
    }
    set->is_exact = size <= DISTINCT_EXACT_MAX;
    if (set->is_exact) {
        memcpy(set->hashes, both, size * sizeof *both);
        set->count = size;
    } else {
        memset(set->registers, 0, sizeof set->registers);
        register_hashes(set, both, size);
    }
}

static int by_hash(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void add_sketch(struct set *set, struct text sketch)
{
    uint64_t hashes[DISTINCT_EXACT_MAX];
    size_t size = head_size(sketch);
    if (size > 0 && head_form(sketch.data) == HEAD_REGISTERS) {
        add_registers(set, (const uint8_t *)sketch.data + HEAD_OPENING_BYTES);
    } else if (size > 0) {
        memcpy(hashes, sketch.data + HEAD_OPENING_BYTES, size - HEAD_OPENING_BYTES);
        add_hashes(set, hashes, (size - HEAD_OPENING_BYTES) / sizeof *hashes);
    }
    struct text loose = loose_entries(sketch);
    size_t count = loose.size / sizeof *hashes;
    if (count == 0)
        return;
    memcpy(hashes, loose.data, loose.size);
    for (size_t i = 0; i < count; i++)
        hashes[i] >>= ENTRY_TAG_BITS;
    if (set->is_exact)
        qsort(hashes, count, sizeof *hashes, by_hash);
    add_hashes(set, hashes, count);
}

static void read_sketch(struct set *set, struct text sketch)
{
    set->is_exact = true;
    set->count = 0;
    add_sketch(set, sketch);
}

struct text distinct_merge(struct text a, struct text b, char out[SKETCH_MAX_BYTES])
{
    struct set set;
    read_sketch(&set, a);
    add_sketch(&set, b);
    char *body = out + HEAD_OPENING_BYTES;
    if (set.is_exact)
        return head_close(out, HEAD_MEMBERS,
                          mempcpy(body, set.hashes, set.count * sizeof *set.hashes));
    return head_close(out, HEAD_REGISTERS, mempcpy(body, set.registers, REGISTERS_BYTES));
}

/* ---- Counting ---- */

/* What the share `x` of registers that are still 0 adds to the estimate's sum. */
static double sigma(double x)
{
    double sum = x, before = -1, factor = 1;
    while (sum != before) {
        x *= x;
        before = sum;
        sum += x * factor;
        factor *= 2;
    }
    return sum;
}

/* Ertl's estimator (2017), which has no bias at small counts. Its term for full registers is left
 * out, since those take some 2^60 members. */
double distinct_count(struct text sketch)
{
    struct set set;
    read_sketch(&set, sketch);
    if (set.is_exact)
        return (double)set.count;
    uint32_t with_rank[REGISTER_MASK + 1] = {0};
    for (size_t i = 0; i < REGISTERS; i++)
        with_rank[register_at(set.registers, i)]++;
    double sum = 0;
    for (unsigned rank = RANK_BITS + 1; rank > 0; rank--)
        sum = (sum + with_rank[rank]) / 2;
    sum += REGISTERS * sigma((double)with_rank[0] / REGISTERS);
    return fmax(round((double)REGISTERS * REGISTERS / (2 * M_LN2 * sum)), DISTINCT_EXACT_MAX + 1);
}
