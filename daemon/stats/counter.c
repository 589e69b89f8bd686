#include "daemon/stats/counter.h"

#include "daemon/base/alloc.h"
#include "daemon/stats/sketch_format.h"
#include "daemon/stats/sort.h"

#define BLOCK_VALUES 512
#define FEW_VALUES 32 /* up to here, loose entries cost less than the table */

#define PAGE_BITS 10
#define PAGE_BINS (1u << PAGE_BITS)
#define PAGES (1u << (BIN_BITS - PAGE_BITS))

_Static_assert(HISTOGRAM_MAX_BINS <= SORT_MAX_ITEMS, "a full table can be sorted");

struct counter_table {
    uint32_t *pages[PAGES]; /* counts by bin; a page that was never written is `zeros` */
    uint32_t zeros[PAGE_BINS];
    uint32_t used[HISTOGRAM_MAX_BINS]; /* the codes of the bins whose count is not 0 */
    size_t used_count;
    uint32_t total;
    struct shifts shifts;
};

static struct counter_table *table_new(void)
{
    struct counter_table *table = must_zalloc(sizeof *table);
    for (size_t i = 0; i < PAGES; i++)
        table->pages[i] = table->zeros;
    return table;
}

static void count_first(struct counter_table *table, uint32_t code)
{
    uint32_t **page = &table->pages[code / PAGE_BINS];
    if (*page == table->zeros)
        *page = must_zalloc(sizeof table->zeros);
    (*page)[code % PAGE_BINS] = 1;
    table->used[table->used_count++] = code;
}

static void count_bins(struct counter_table *table, const int32_t *bins, size_t count)
{
    uint32_t *const *middle = &table->pages[PAGES / 2];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint32_t *counted = &middle[bins[i] >> PAGE_BITS][(uint32_t)bins[i] % PAGE_BINS];
        if (__builtin_expect(*counted > 0, true))
            ++*counted;
        else
            count_first(table, bin_code(bins[i]));
    }
    table->total += (uint32_t)count;
}

/* Moves the table's counts to the sketch. */
static void drain(struct counter *counter)
{
    struct counter_table *table = counter->table;
    if (!table || table->used_count == 0)
        return;
    sort_numbers(table->used, table->used_count, 0);
    struct histogram counted, histogram;
    counted.shifts = table->shifts;
    counted.count = table->used_count;
    for (size_t i = 0; i < counted.count; i++) {
        uint32_t code = table->used[i], *count = &table->pages[code / PAGE_BINS][code % PAGE_BINS];
        counted.bins[i] = bin_of_code(code);
        counted.weights[i] = *count * counter->weight;
        *count = 0;
    }
    table->used_count = table->total = 0;
    histogram_read(&histogram, sketch_view(&counter->sketch));
    histogram_merge(&histogram, &counted);
    char out[SKETCH_MAX_BYTES];
    sketch_replace(&counter->sketch, histogram_write(&histogram, out));
}

static void find_bins(const struct fold *fold, const char *values, size_t value_size, size_t count,
                      struct shifts shifts, int32_t *bins)
{
    if (value_size == sizeof(double))
        fold->bins_f64((const void *)values, count, shifts, bins);
    else
        fold->bins_f32((const void *)values, count, shifts, bins);
}

static void add_few(struct counter *counter, const char *values, size_t value_size, size_t count)
{
    int32_t bins[FEW_VALUES];
    char entries[FEW_VALUES * WEIGHTED_BYTES], *end = entries;
    find_bins(counter->fold, values, value_size, count, (struct shifts){0}, bins);
    for (size_t i = 0; i < count; i++)
        end = sample_write(end, bins[i], counter->weight);
    sketch_combine(&counter->sketch, (struct text){entries, (size_t)(end - entries)});
}

static void add(struct counter *counter, const char *values, size_t value_size, size_t count)
{
    if (count <= FEW_VALUES && (!counter->table || counter->table->used_count == 0)) {
        add_few(counter, values, value_size, count);
        return;
    }
    struct counter_table *table = counter->table = counter->table ? counter->table : table_new();
    for (size_t done = 0; done < count; done += BLOCK_VALUES) {
        if (table->used_count + BLOCK_VALUES > HISTOGRAM_MAX_BINS || table->total > INT32_MAX)
            drain(counter);
        /* A sketch's bins only ever widen, so counting in finer ones would gain nothing. */
        if (table->used_count == 0)
            table->shifts = histogram_least_shifts(sketch_view(&counter->sketch));
        int32_t bins[BLOCK_VALUES];
        size_t take = size_min(count - done, BLOCK_VALUES);
        find_bins(counter->fold, values + done * value_size, value_size, take, table->shifts, bins);
        count_bins(table, bins, take);
    }
}

void counter_add_f64(struct counter *counter, const double *values, size_t count)
{
    add(counter, (const char *)values, sizeof *values, count);
}

void counter_add_f32(struct counter *counter, const float *values, size_t count)
{
    add(counter, (const char *)values, sizeof *values, count);
}

void counter_begin(struct counter *counter, const struct fold *fold, struct sketch sketch,
                   double weight)
{
    counter->fold = fold;
    counter->sketch = sketch;
    counter->weight = weight;
}

struct sketch counter_end(struct counter *counter)
{
    drain(counter);
    return counter->sketch;
}

void counter_free(struct counter *counter)
{
    for (size_t i = 0; counter->table && i < PAGES; i++)
        if (counter->table->pages[i] != counter->table->zeros)
            free(counter->table->pages[i]);
    free(counter->table);
    counter->table = NULL;
}
