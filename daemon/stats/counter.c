#include "daemon/stats/counter.h"

#include "daemon/base/alloc.h"
#include "daemon/stats/sketch_format.h"
#include "daemon/stats/sort.h"

#define BLOCK_VALUES 2048
#define FEW_VALUES 128 /* up to here, loose entries cost less than the table */
_Static_assert(FEW_VALUES <= LOOSE_MAX_BYTES / WEIGHTED_BYTES, "they make a sketch");

#define PAGE_BITS 10
#define PAGE_BINS (1u << PAGE_BITS)
#define PAGES (1u << (BIN_BITS - PAGE_BITS))
#define LINE_BINS 16
_Static_assert(PAGES <= SORT_MAX_ITEMS, "the pages in use can be sorted");

/* Pages lie in order in slabs, so that bins of one slab need no lookup of their pages. */
#define SLAB_PAGES 64u
#define SLAB_BINS (SLAB_PAGES * PAGE_BINS)

struct counter_table {
    uint32_t *slabs[PAGES / SLAB_PAGES]; /* the counts, by the bin's code */
    uint32_t *pages[PAGES];              /* NULL where all are 0 */
    VEC(uint32_t) used;                  /* the numbers of the other pages */
    size_t room;                         /* how many more samples it takes before a drain */
    struct shifts shifts;
};

__attribute__((noinline)) static uint32_t *use_page(struct counter_table *table, uint32_t number)
{
    uint32_t **slab = &table->slabs[number / SLAB_PAGES];
    if (!*slab)
        *slab = must_zalloc((size_t)SLAB_BINS * sizeof **slab);
    vec_push(&table->used, number);
    return table->pages[number] = *slab + (size_t)(number % SLAB_PAGES) * PAGE_BINS;
}

static void count_in_slab(struct counter_table *table, const int32_t *bins, size_t count,
                          struct bin_range range)
{
    for (uint32_t number = bin_code(range.least) / PAGE_BINS;
         number <= bin_code(range.most) / PAGE_BINS; number++)
        if (!table->pages[number])
            use_page(table, number);
    uint32_t *slab = table->slabs[bin_code(range.least) / SLAB_BINS];
#pragma GCC unroll 16
    for (size_t i = 0; i < count; i++)
        slab[(uint32_t)bins[i] % SLAB_BINS]++;
}

static void count_in_pages(struct counter_table *table, const int32_t *bins, size_t count)
{
    uint32_t *const *middle = &table->pages[PAGES / 2];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        int64_t bin = bins[i];
        uint32_t *page = middle[bin >> PAGE_BITS];
        if (__builtin_expect(page == NULL, false))
            page = use_page(table, bin_code((int32_t)bin) / PAGE_BINS);
        page[bin & (PAGE_BINS - 1)]++;
    }
}

/* Appends the bins of a page that are in use, and sets their counts to 0. */
static void take_page(struct counter_table *table, uint32_t number, double weight,
                      struct histogram *counted)
{
    uint32_t *page = table->pages[number];
    size_t count = counted->count;
    for (uint32_t first = 0; first < PAGE_BINS; first += LINE_BINS) {
        uint32_t *line = page + first, any = 0;
        for (size_t i = 0; i < LINE_BINS; i++)
            any |= line[i];
        if (any == 0)
            continue;
        for (uint32_t i = 0; i < LINE_BINS; i++) {
            counted->bins[count] = bin_of_code(number * PAGE_BINS + first + i);
            counted->weights[count] = line[i] * weight;
            count += line[i] > 0;
        }
        memset(line, 0, LINE_BINS * sizeof *line);
    }
    counted->count = count;
    table->pages[number] = NULL;
}

static bool has_counts(const struct counter *counter)
{
    return counter->table && counter->table->used.count > 0;
}

/* Moves the table's counts to the sketch. */
static void drain(struct counter *counter)
{
    if (!has_counts(counter))
        return;
    struct counter_table *table = counter->table;
    sort_numbers(table->used.at, table->used.count, 0);
    struct histogram counted, histogram;
    histogram_read(&histogram, sketch_view(&counter->sketch));
    for (size_t i = 0; i < table->used.count;) {
        counted.shifts = table->shifts;
        counted.count = 0;
        while (i < table->used.count && counted.count + PAGE_BINS <= HISTOGRAM_MAX_BINS)
            take_page(table, table->used.at[i++], counter->weight, &counted);
        histogram_merge(&histogram, &counted);
    }
    table->used.count = table->room = 0;
    char out[SKETCH_MAX_BYTES];
    sketch_replace(&counter->sketch, histogram_write(&histogram, out));
}

/* A sketch's bins only ever widen, so counting in finer ones would gain nothing. */
static void make_room(struct counter *counter)
{
    drain(counter);
    counter->table->shifts = histogram_least_shifts(sketch_view(&counter->sketch));
    counter->table->room = UINT32_MAX;
}

struct samples {
    enum {
        F64,
        F32,
        FINEST_BINS
    } form;
    const void *at;
};

static struct bin_range coarsen(const int32_t *finest, size_t count, struct shifts shifts,
                                int32_t *bins)
{
    struct bin_range range = {INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < count; i++) {
        int32_t bin = bins[i] = bin_coarsen(finest[i], shifts);
        range.least = bin < range.least ? bin : range.least;
        range.most = bin > range.most ? bin : range.most;
    }
    return range;
}

static struct bin_range find_bins(const struct fold *fold, struct samples samples, size_t from,
                                  size_t count, struct shifts shifts, int32_t *bins)
{
    const char *at = samples.at;
    if (samples.form == F64)
        return fold->bins_f64((const void *)(at + from * sizeof(double)), count, shifts, bins);
    if (samples.form == F32)
        return fold->bins_f32((const void *)(at + from * sizeof(float)), count, shifts, bins);
    return coarsen((const int32_t *)samples.at + from, count, shifts, bins);
}

static void add_few(struct counter *counter, struct samples samples, size_t from, size_t count)
{
    int32_t bins[FEW_VALUES];
    char entries[FEW_VALUES * WEIGHTED_BYTES], *end = entries;
    find_bins(counter->fold, samples, from, count, (struct shifts){0}, bins);
    for (size_t i = 0; i < count; i++)
        end = sample_write(end, bins[i], counter->weight);
    sketch_combine(&counter->sketch, (struct text){entries, (size_t)(end - entries)});
}

static void add(struct counter *counter, struct samples samples, size_t count)
{
    /* The first samples make a head, which tells how wide the table's bins may be. */
    size_t done = 0;
    for (; done < count && !has_counts(counter) &&
           (count - done <= FEW_VALUES || head_size(sketch_view(&counter->sketch)) == 0);
         done += FEW_VALUES)
        add_few(counter, samples, done, size_min(count - done, FEW_VALUES));
    if (done >= count)
        return;
    if (!counter->table)
        counter->table = must_zalloc(sizeof *counter->table);
    struct counter_table *table = counter->table;
    for (; done < count; done += BLOCK_VALUES) {
        size_t take = size_min(count - done, BLOCK_VALUES);
        if (table->room < take)
            make_room(counter);
        table->room -= take;
        _Alignas(64) int32_t bins[BLOCK_VALUES];
        struct bin_range range = find_bins(counter->fold, samples, done, take, table->shifts, bins);
        if ((uint32_t)(range.least ^ range.most) < SLAB_BINS)
            count_in_slab(table, bins, take, range);
        else
            count_in_pages(table, bins, take);
    }
}

void counter_add_f64(struct counter *counter, const double *values, size_t count)
{
    add(counter, (struct samples){F64, values}, count);
}

void counter_add_f32(struct counter *counter, const float *values, size_t count)
{
    add(counter, (struct samples){F32, values}, count);
}

void counter_add_bins(struct counter *counter, const int32_t *bins, size_t count)
{
    add(counter, (struct samples){FINEST_BINS, bins}, count);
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
    struct counter_table *table = counter->table;
    if (!table)
        return;
    for (size_t i = 0; i < LENGTH(table->slabs); i++)
        free(table->slabs[i]);
    vec_free(&table->used);
    free(table);
    counter->table = NULL;
}
