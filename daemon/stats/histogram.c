#include "daemon/stats/histogram.h"

#include <stdlib.h>

#include "daemon/stats/sketch_format.h"
#include "daemon/stats/sort.h"

#define FINE_BINS 128
#define COARSE_SHIFT 4 /* 64 bins to a power of two */
#define NEAR_BINS 16384

/* A head's bytes after its opening. The weights and then the gaps between the bins follow. */
struct __attribute__((packed)) bins_header {
    struct shifts shifts;
    uint8_t weight_bytes; /* 1, 2 or 4 for whole numbers; 8 for doubles */
    uint16_t count;
};

/* A bin is sorted with its place among the loose entries below it. */
#define PLACE_BITS (32 - BIN_BITS)
_Static_assert(LOOSE_MAX_BYTES / SAMPLE_BYTES <= 1 << PLACE_BITS, "each place fits");

/* ---- Merging ---- */

/* The weight or 0. The loops here have no branch on the bins, which the CPU could not predict. */
static inline double kept_if(bool is_kept, double weight)
{
    static const double factors[] = {0, 1};
    return factors[is_kept] * weight;
}

/* Shifts the bins further, and joins neighbours that are then equal. Returns how many are left. */
static size_t coarsen(int32_t *bins, double *weights, size_t count, struct shifts further)
{
    size_t last = SIZE_MAX;
    int32_t previous = INT32_MIN;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bin = bin_coarsen(bins[i], further);
        sum = kept_if(bin == previous, sum) + weights[i];
        last += bin != previous;
        bins[last] = previous = bin;
        weights[last] = sum;
    }
    return last + 1;
}

static struct shifts shifts_between(struct shifts from, struct shifts to)
{
    return (struct shifts){(uint8_t)(to.negative - from.negative),
                           (uint8_t)(to.positive - from.positive)};
}

static bool shifts_are_equal(struct shifts a, struct shifts b)
{
    return a.negative == b.negative && a.positive == b.positive;
}

static void coarsen_to(struct histogram *histogram, struct shifts shifts)
{
    if (!shifts_are_equal(histogram->shifts, shifts))
        histogram->count = coarsen(histogram->bins, histogram->weights, histogram->count,
                                   shifts_between(histogram->shifts, shifts));
    histogram->shifts = shifts;
}

static size_t count_below(const int32_t *bins, size_t count, int32_t bound)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (bins[middle] < bound)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* How many bins one side would have with this further shift. */
static size_t count_coarser(const int32_t *bins, size_t count, unsigned further)
{
    size_t joined = 0;
    for (size_t i = 1; i < count; i++)
        joined += (abs(bins[i]) ^ abs(bins[i - 1])) >> further == 0;
    return count - joined;
}

static size_t most_bins(uint8_t shift)
{
    return shift < COARSE_SHIFT ? FINE_BINS : HISTOGRAM_SIDE_BINS;
}

/* The shift that the rule gives one side, whose bins now have `shift`. */
static uint8_t fitting_shift(const int32_t *bins, size_t count, uint8_t shift)
{
    if (count <= most_bins(shift))
        return shift;
    uint8_t next = shift + 1;
    if (next < COARSE_SHIFT && count_coarser(bins, count, COARSE_SHIFT - 1u - shift) > FINE_BINS)
        next = COARSE_SHIFT; /* as for most series, so the shifts between are not tried */
    while (count > most_bins(next) && count_coarser(bins, count, next - shift) > most_bins(next))
        next++;
    return next;
}

/* Stores the bins, which it changes, at the width that the rule gives them. */
static void fit(struct histogram *into, int32_t *bins, double *weights, size_t count)
{
    size_t positive = count_below(bins, count, 1);
    struct shifts shifts = {
        fitting_shift(bins, count_below(bins, count, 0), into->shifts.negative),
        fitting_shift(bins + positive, count - positive, into->shifts.positive),
    };
    if (!shifts_are_equal(shifts, into->shifts))
        count = coarsen(bins, weights, count, shifts_between(into->shifts, shifts));
    into->shifts = shifts;
    into->count = count;
    memcpy(into->bins, bins, count * sizeof *bins);
    memcpy(into->weights, weights, count * sizeof *weights);
}

static uint8_t larger(uint8_t a, uint8_t b)
{
    return a > b ? a : b;
}

static void coarsen_alike(struct histogram *a, struct histogram *b)
{
    struct shifts shifts = {larger(a->shifts.negative, b->shifts.negative),
                            larger(a->shifts.positive, b->shifts.positive)};
    coarsen_to(a, shifts);
    coarsen_to(b, shifts);
}

void histogram_merge(struct histogram *into, struct histogram *other)
{
    coarsen_alike(into, other);
    int32_t bins[2 * HISTOGRAM_MAX_BINS];
    double weights[2 * HISTOGRAM_MAX_BINS];
    size_t count = 0, i = 0, k = 0;
    for (; i < into->count && k < other->count; count++) {
        int32_t a = into->bins[i], b = other->bins[k];
        bins[count] = a < b ? a : b;
        weights[count] = kept_if(a <= b, into->weights[i]) + kept_if(b <= a, other->weights[k]);
        i += a <= b;
        k += b <= a;
    }
    const struct histogram *rest = i < into->count ? into : other;
    size_t from = rest == into ? i : k, left = rest->count - from;
    memcpy(bins + count, rest->bins + from, left * sizeof *bins);
    memcpy(weights + count, rest->weights + from, left * sizeof *weights);
    fit(into, bins, weights, count + left);
}

/* ---- Senders' histograms ---- */

static void copy_used_bins(struct histogram *to, const struct histogram *from)
{
    size_t count = 0;
    for (size_t i = 0; i < from->count; i++) {
        if (from->weights[i] > 0) {
            to->bins[count] = from->bins[i];
            to->weights[count++] = from->weights[i];
        }
    }
    to->count = count;
    /* A side with no samples must not make that side of others coarse. */
    to->shifts.negative = count > 0 && to->bins[0] < 0 ? from->shifts.negative : 0;
    to->shifts.positive = count > 0 && to->bins[count - 1] > 0 ? from->shifts.positive : 0;
}

void histogram_fit(struct histogram *histogram)
{
    struct histogram used;
    copy_used_bins(&used, histogram);
    histogram->shifts = used.shifts;
    fit(histogram, used.bins, used.weights, used.count);
}

bool histogram_subtract(struct histogram *newer, struct histogram *older)
{
    struct histogram gain;
    copy_used_bins(&gain, newer);
    coarsen_alike(&gain, older);
    for (size_t i = 0, k = 0; k < older->count; k++) {
        while (i < gain.count && gain.bins[i] < older->bins[k])
            i++;
        bool is_in_both = i < gain.count && gain.bins[i] == older->bins[k];
        if (older->weights[k] > (is_in_both ? gain.weights[i] : 0))
            return false;
        if (is_in_both)
            gain.weights[i] -= older->weights[k];
    }
    copy_used_bins(newer, &gain);
    return true;
}

/* ---- Reading ---- */

static struct bins_header header_of(struct text sketch)
{
    struct bins_header header = {0};
    if (head_size(sketch) > 0)
        memcpy(&header, sketch.data + HEAD_OPENING_BYTES, sizeof header);
    return header;
}

struct shifts histogram_least_shifts(struct text sketch)
{
    return header_of(sketch).shifts;
}

#define READ_WEIGHTS(type)                                                                         \
    for (size_t i = 0; i < header.count; i++) {                                                    \
        type weight;                                                                               \
        memcpy(&weight, at + i * sizeof weight, sizeof weight);                                    \
        weights[i] = weight;                                                                       \
    }

static void read_weights(double *weights, const uint8_t *at, struct bins_header header)
{
    if (header.weight_bytes == sizeof(uint8_t))
        READ_WEIGHTS(uint8_t)
    else if (header.weight_bytes == sizeof(uint16_t))
        READ_WEIGHTS(uint16_t)
    else if (header.weight_bytes == sizeof(uint32_t))
        READ_WEIGHTS(uint32_t)
    else
        READ_WEIGHTS(double)
}

static void read_head(struct histogram *histogram, struct text sketch)
{
    struct bins_header header = header_of(sketch);
    histogram->shifts = header.shifts;
    histogram->count = header.count;
    if (header.count == 0)
        return;
    const uint8_t *at = (const uint8_t *)sketch.data + HEAD_OPENING_BYTES + sizeof header;
    read_weights(histogram->weights, at, header);
    at += (size_t)header.count * header.weight_bytes;
    uint32_t code = 0;
    for (size_t i = 0; i < header.count; i++) {
        unsigned shift = 0;
        for (; *at & 0x80; shift += 7)
            code += (*at++ & 0x7fu) << shift;
        code += (uint32_t)*at++ << shift;
        histogram->bins[i] = bin_of_code(code);
    }
}

#define LOOSE_MAX_SAMPLES (LOOSE_MAX_BYTES / SAMPLE_BYTES)

/* Loose samples in the order of their arrival, with the codes of their bins. */
struct loose {
    uint32_t count, least, most;
    uint32_t codes[LOOSE_MAX_SAMPLES];
    double weights[LOOSE_MAX_SAMPLES];
};

static void read_loose(struct loose *loose, struct text entries, struct shifts shifts)
{
    uint32_t count = 0, least = UINT32_MAX, most = 0;
    for (const char *at = entries.data; at < entries.data + entries.size; count++) {
        const uint8_t *bytes = (const uint8_t *)at;
        uint32_t word = bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16;
        uint32_t code = bin_code(bin_coarsen(bin_of_code(word >> ENTRY_TAG_BITS), shifts));
        least = code < least ? code : least;
        most = code > most ? code : most;
        loose->codes[count] = code;
        loose->weights[count] = 1;
        if (entry_tag(at) == ENTRY_WEIGHTED)
            memcpy(&loose->weights[count], at + SAMPLE_BYTES, sizeof *loose->weights);
        at += entry_tag(at) == ENTRY_WEIGHTED ? WEIGHTED_BYTES : SAMPLE_BYTES;
    }
    loose->count = count;
    loose->least = least;
    loose->most = most;
}

/* These two give the same bits, since both add a bin's weights in the order of arrival. This one
 * reads the bins in order from a bitmap, at a third of the cost. */
static void count_near(const struct loose *loose, struct histogram *counted)
{
    uint64_t used[NEAR_BINS / 64];
    uint16_t places[NEAR_BINS];
    uint32_t words = (loose->most - loose->least) / 64 + 1, count = 0;
    memset(used, 0, words * sizeof *used);
    for (size_t i = 0; i < loose->count; i++) {
        uint32_t offset = loose->codes[i] - loose->least;
        used[offset / 64] |= UINT64_C(1) << offset % 64;
    }
    for (uint32_t word = 0; word < words; word++) {
        for (uint64_t bits = used[word]; bits; bits &= bits - 1) {
            uint32_t offset = 64 * word + (uint32_t)__builtin_ctzll(bits);
            counted->bins[count] = bin_of_code(loose->least + offset);
            counted->weights[count] = 0;
            places[offset] = (uint16_t)count++;
        }
    }
    for (size_t i = 0; i < loose->count; i++)
        counted->weights[places[loose->codes[i] - loose->least]] += loose->weights[i];
    counted->count = count;
}

static void count_by_sorting(struct loose *loose, struct histogram *counted)
{
    const uint32_t places = 1u << PLACE_BITS;
    uint32_t *items = loose->codes;
    for (uint32_t i = 0; i < loose->count; i++)
        items[i] = items[i] * places + i;
    sort_numbers(items, loose->count, PLACE_BITS);
    for (size_t i = 0; i < loose->count; i++) {
        counted->bins[i] = bin_of_code(items[i] / places);
        counted->weights[i] = loose->weights[items[i] % places];
    }
    counted->count = coarsen(counted->bins, counted->weights, loose->count, (struct shifts){0});
}

static void add_loose(struct histogram *into, struct text entries)
{
    if (entries.size == 0)
        return;
    struct loose loose;
    struct histogram counted;
    read_loose(&loose, entries, into->shifts);
    counted.shifts = into->shifts;
    if (loose.most - loose.least < NEAR_BINS)
        count_near(&loose, &counted);
    else
        count_by_sorting(&loose, &counted);
    histogram_merge(into, &counted);
}

void histogram_read(struct histogram *histogram, struct text sketch)
{
    read_head(histogram, sketch);
    add_loose(histogram, loose_entries(sketch));
}

void histogram_add(struct histogram *into, struct text sketch)
{
    if (head_size(sketch) > 0) {
        struct histogram head;
        read_head(&head, sketch);
        histogram_merge(into, &head);
    }
    add_loose(into, loose_entries(sketch));
}

/* ---- Writing ---- */

static uint8_t weight_bytes_of(const struct histogram *histogram)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < histogram->count; i++) {
        double weight = histogram->weights[i];
        if (weight > UINT32_MAX || (uint32_t)weight != weight)
            return sizeof(double);
        bits |= (uint32_t)weight;
    }
    return bits > UINT16_MAX ? sizeof(uint32_t) : bits > UINT8_MAX ? sizeof(uint16_t) : 1;
}

struct text histogram_write(const struct histogram *histogram, char out[SKETCH_MAX_BYTES])
{
    size_t count = histogram->count;
    struct bins_header header = {histogram->shifts, weight_bytes_of(histogram), (uint16_t)count};
    char *at = mempcpy(out + HEAD_OPENING_BYTES, &header, sizeof header);
    if (header.weight_bytes == sizeof(double)) {
        at = mempcpy(at, histogram->weights, count * sizeof(double));
    } else { /* each write covers the high bytes of the one before, which are 0 */
        for (size_t i = 0; i < count; i++, at += header.weight_bytes)
            memcpy(at, &(uint32_t){(uint32_t)histogram->weights[i]}, sizeof(uint32_t));
    }
    uint32_t code = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t gap = bin_code(histogram->bins[i]) - code;
        for (code += gap; gap >= 0x80; gap >>= 7)
            *at++ = (char)(gap | 0x80);
        *at++ = (char)gap;
    }
    return head_close(out, HEAD_BINS, at);
}
