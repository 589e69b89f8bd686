#include "client/cli/bins.h"

#include <math.h>
#include <stdio.h>

#include "proto/number.h"

#define BODY_MAX_CELLS 20
#define BODY_MIN_CELLS 5 /* for a handful of samples */
#define BODY_SHARE_OUTSIDE 0.05
#define CELL_MIN_BUCKETS 4
#define EMPTY_ROWS_MAX 2
#define MAGNITUDE_MAX 1e150 /* far above any sample, and far below an overflow */
#define COARSE_ERROR 0.02   /* of quantiles, with buckets that are 4% wide or more */
#define MAX_DOUBLINGS 11    /* a row of 2^11 powers of two reaches every sample */

/* People read equal widths more easily. So a logarithmic body needs samples that span this ratio,
 * and must tell them apart better by this many bits of entropy. */
#define LOGARITHMIC_MIN_RATIO 5
#define LOGARITHMIC_MIN_BITS 0.25

/* ---- Grids: cells with round edges ---- */

struct grid {
    bool is_logarithmic;
    double decades;      /* a logarithmic cell's width */
    int digit, exponent; /* a linear cell's width is digit * 10^exponent */
};

static const double decades_choices[] = {0.05, 0.1, 0.2, 1.0 / 3, 0.5, 1, 2, 3, 5, 10, 30, 500};
#define DECADES_CHOICES (sizeof decades_choices / sizeof *decades_choices)

/* An edge is made as text, so that it is the very double that a sender's 0.3 is. */
static double edge(struct grid grid, double index)
{
    char text[NUMBER_TEXT_SIZE];
    double value = 0;
    if (grid.is_logarithmic)
        snprintf(text, sizeof text, "%.*e", grid.decades < 0.2 ? 2 : 1,
                 pow(10, index * grid.decades));
    else
        snprintf(text, sizeof text, "%.0fe%d", index * grid.digit, grid.exponent);
    number_parse(text, strlen(text), &value);
    return value + 0; /* never -0 */
}

/* The index of the last edge at or below `value`, which a logarithmic grid needs positive. */
static double index_at(struct grid grid, double value)
{
    double index = floor(grid.is_logarithmic ? log10(value) / grid.decades : value / edge(grid, 1));
    while (edge(grid, index) > value)
        index--;
    while (edge(grid, index + 1) <= value)
        index++;
    return index;
}

static struct bin cell_at(struct grid grid, double value)
{
    if (!grid.is_logarithmic || value > 0) {
        double index = index_at(grid, value);
        return (struct bin){edge(grid, index), .to = edge(grid, index + 1)};
    }
    if (value == 0)
        return (struct bin){0, .to = nextafter(0, 1)};
    double index = index_at(grid, -value);
    index -= edge(grid, index) == -value;
    return (struct bin){-edge(grid, index + 1), .to = 0 - edge(grid, index)};
}

static struct grid linear_grid(double least_width)
{
    struct grid grid = {.digit = 1, .exponent = (int)floor(log10(fmax(least_width, 1e-300)))};
    while (edge(grid, 1) < least_width) {
        grid.exponent += grid.digit == 5;
        grid.digit = grid.digit == 1 ? 2 : grid.digit == 2 ? 5 : 1;
    }
    return grid;
}

static struct grid logarithmic_grid(double least_decades)
{
    size_t i = 0;
    while (i + 1 < DECADES_CHOICES && decades_choices[i] < least_decades)
        i++;
    return (struct grid){true, .decades = decades_choices[i]};
}

/* ---- Buckets ---- */

/* The buckets from `begin` up to `end`. */
struct span {
    const Welford__Histogram *of;
    size_t begin, end;
};

static bool is_zeros(const Welford__Histogram *histogram, size_t i)
{
    return histogram->lows[i] == 0 && histogram->highs[i] == 0;
}

static double lowest(struct span span)
{
    return span.of->lows[span.begin];
}

static double highest(struct span span)
{
    return span.of->highs[span.end - 1];
}

/* The buckets of the middle nine tenths of the samples that are not 0. */
static struct span middle_of(const Welford__Histogram *histogram)
{
    struct span middle = {histogram, 0, histogram->n_counts};
    double total = 0, below = 0;
    for (size_t i = 0; i < histogram->n_counts; i++)
        total += is_zeros(histogram, i) ? 0 : histogram->counts[i];
    for (size_t i = 0; i < histogram->n_counts; i++) {
        if (is_zeros(histogram, i))
            continue;
        if (below <= total * BODY_SHARE_OUTSIDE)
            middle.begin = i;
        if (below < total * (1 - BODY_SHARE_OUTSIDE) || i == middle.begin)
            middle.end = i + 1;
        below += histogram->counts[i];
    }
    return middle;
}

/* How far apart two values are. Across zero, a logarithmic distance is infinite. */
static double distance(double a, double b, bool is_logarithmic)
{
    if (!is_logarithmic)
        return fabs(a - b);
    return (a > 0 && b > 0) || (a < 0 && b < 0) ? fabs(log10(fabs(a)) - log10(fabs(b))) : INFINITY;
}

/* The body reaches past the middle by the middle's own width. It takes a whole side that ends
 * within twice that, so that a short tail needs no rows of its own. */
static struct span body_around(struct span middle, bool is_logarithmic)
{
    const Welford__Histogram *histogram = middle.of;
    struct span body = middle;
    size_t size = histogram->n_counts;
    double low = lowest(middle), high = highest(middle);
    double width = distance(low, high, is_logarithmic);
    if (distance(histogram->lows[0], low, is_logarithmic) <= 2 * width)
        body.begin = 0;
    if (distance(histogram->highs[size - 1], high, is_logarithmic) <= 2 * width)
        body.end = size;
    while (body.begin > 0 &&
           distance(histogram->highs[body.begin - 1], low, is_logarithmic) <= width)
        body.begin--;
    while (body.end < size && distance(histogram->lows[body.end], high, is_logarithmic) <= width)
        body.end++;
    return body;
}

/* The samples of a bucket that an edge cuts may go to the wrong side. A cell is several buckets
 * wide, so that those make no false peak. */
static struct grid grid_for(struct span body, bool is_logarithmic, size_t cells)
{
    double width = distance(lowest(body), highest(body), is_logarithmic) / (double)cells;
    for (size_t i = body.begin; i < body.end; i++)
        width = fmax(width, CELL_MIN_BUCKETS *
                                distance(body.of->lows[i], body.of->highs[i], is_logarithmic));
    /* The last bound keeps an index exact, even if min and max cut two buckets to nothing. */
    return is_logarithmic ? logarithmic_grid(width)
                          : linear_grid(fmax(width, 1e-9 * fabs(highest(body))));
}

/* ---- Rows ---- */

struct layout {
    struct grid body, tails;
    double from, to; /* the body's outer edges */
    bool is_one_row;
    double min, max; /* of the series */
    bool is_whole;   /* its samples seem to be whole numbers */
};

static struct bin row_at(const struct layout *layout, double value)
{
    if (layout->is_one_row && value >= layout->from && value <= layout->to)
        return (struct bin){layout->from, .to = layout->to};
    if (value >= layout->from && value < layout->to)
        return cell_at(layout->body, value);
    struct bin row = cell_at(layout->tails, value);
    if (value < layout->from)
        row.to = fmin(row.to, layout->from);
    else
        row.from = fmax(row.from, layout->to);
    row.is_tail = true;
    return row;
}

/* A full list has the count BINS_MAX, and has lost rows. */
static void append(struct bins *bins, struct bin row)
{
    if (bins->count < BINS_MAX)
        bins->rows[bins->count++] = row;
}

/* Adds the empty rows that come before `next`. Nothing is missed next to the zeros. */
static void fill_gap(struct bins *bins, const struct layout *layout, struct bin next)
{
    if (bins->count == 0)
        return;
    size_t count_before = bins->count;
    double from = bins->rows[bins->count - 1].to, at = from;
    if (from >= next.from || from == 0 || next.from == 0)
        return;
    for (int i = 0; i < EMPTY_ROWS_MAX && at >= layout->from && at < layout->to && at < next.from;
         i++) {
        append(bins, row_at(layout, at));
        at = bins->rows[bins->count - 1].to;
    }
    if (at != next.from) {
        bins->count = count_before;
        bool is_tail = from < layout->from || next.from > layout->to;
        append(bins, (struct bin){from, next.from, 0, is_tail});
    }
}

static void add_weight(struct bins *bins, const struct layout *layout, struct bin row,
                       double weight)
{
    if (weight <= 0 || bins->count == BINS_MAX)
        return;
    const struct bin *last = bins->count > 0 ? &bins->rows[bins->count - 1] : NULL;
    if (!last || last->from != row.from || last->to != row.to) {
        fill_gap(bins, layout, row);
        append(bins, row);
    }
    bins->rows[bins->count - 1].count += weight;
}

/* The share of a bucket's whole numbers that lie below `cut`. Its edge nearer to 0 belongs to its
 * neighbour, unless that edge is the min or the max. */
static double whole_share_below(const struct layout *layout, double low, double high, double cut)
{
    double first = low > 0 && low != layout->min ? floor(low) + 1 : ceil(low);
    double last = high < 0 && high != layout->max ? ceil(high) - 1 : floor(high);
    return last < first ? 0 : fmax(0, fmin((ceil(cut) - first) / (last - first + 1), 1));
}

/* How much of a bucket lies below an edge that cuts it. A bucket is shared by its width, or the
 * rows' counts would ripple. But one with no neighbour most likely holds one round value, which is
 * that edge itself. The min and the max are known samples, and stay on their sides. */
static double weight_below(const struct layout *layout, const Welford__Histogram *histogram,
                           size_t i, double cut)
{
    double low = histogram->lows[i], high = histogram->highs[i], count = histogram->counts[i];
    bool has_neighbour = (i > 0 && histogram->highs[i - 1] == low) ||
                         (i + 1 < histogram->n_counts && histogram->lows[i + 1] == high);
    double share =
        layout->is_whole ? whole_share_below(layout, low, high, cut) : (cut - low) / (high - low);
    double below = has_neighbour ? count * share : 0;
    if (count == floor(count))
        below = round(below);
    if (i == 0 && low == layout->min)
        below = fmax(below, fmin(1, count));
    if (i + 1 == histogram->n_counts && high == layout->max)
        below = fmin(below, count - fmin(1, count));
    return below;
}

static void add_bucket(struct bins *bins, const struct layout *layout,
                       const Welford__Histogram *histogram, size_t i)
{
    double low = histogram->lows[i], below = 0;
    struct bin upper =
        is_zeros(histogram, i) ? (struct bin){0} : row_at(layout, histogram->highs[i]);
    if (low < upper.from) {
        below = weight_below(layout, histogram, i, upper.from);
        add_weight(bins, layout, row_at(layout, nextafter(upper.from, low)), below);
    }
    add_weight(bins, layout, upper, histogram->counts[i] - below);
}

static size_t count_tail_rows(const struct bins *bins)
{
    size_t count = 0;
    for (size_t i = 0; i < bins->count; i++)
        count += bins->rows[i].is_tail;
    return count;
}

/* Gives the body about `cells` rows, and the tails the finest grid that takes a quarter as many. */
static void lay_out(const Welford__Statistics *series, struct span middle, bool is_logarithmic,
                    size_t cells, struct bins *bins)
{
    struct span body = body_around(middle, is_logarithmic);
    size_t size = body.end - body.begin, most = size < BODY_MIN_CELLS ? BODY_MIN_CELLS : size;
    struct layout layout = {.from = lowest(body),
                            .to = highest(body),
                            .is_one_row = size == 1,
                            .min = series->min,
                            .max = series->max,
                            .is_whole = series->min == floor(series->min) &&
                                        series->max == floor(series->max) &&
                                        series->sum == floor(series->sum)};
    if (!layout.is_one_row) {
        layout.body = grid_for(body, is_logarithmic, cells < most ? cells : most);
        layout.from = cell_at(layout.body, layout.from).from;
        layout.to = cell_at(layout.body, layout.to).to;
    }
    double least_decades = is_logarithmic ? layout.body.decades : 0;
    for (size_t choice = 0; choice < DECADES_CHOICES; choice++) {
        layout.tails = logarithmic_grid(fmax(least_decades, decades_choices[choice]));
        *bins = (struct bins){.is_logarithmic = is_logarithmic};
        for (size_t i = 0; i < body.of->n_counts; i++) {
            add_bucket(bins, &layout, body.of, i);
            bins->total += body.of->counts[i];
        }
        if (bins->count < BINS_MAX && count_tail_rows(bins) <= 1 + cells / 4)
            return;
    }
}

static void fit(const Welford__Statistics *series, struct span middle, bool is_logarithmic,
                size_t max_rows, struct bins *bins)
{
    for (size_t cells = BODY_MAX_CELLS; cells > 0; cells = cells * 3 / 4) {
        lay_out(series, middle, is_logarithmic, cells, bins);
        if (bins->count <= max_rows && bins->count < BINS_MAX)
            return;
    }
}

/* ---- Coarse sketches ---- */

/* Buckets of the same sign share a row if their edges further from 0 have the same place here. An
 * edge may be a little out. */
static double place_of(const Welford__Histogram *histogram, size_t i, double octaves)
{
    double outer = fmax(fabs(histogram->lows[i]), fabs(histogram->highs[i]));
    return ceil((log2(outer) - 1e-4) / octaves);
}

static void join_buckets(const Welford__Histogram *histogram, double octaves, struct bins *bins)
{
    *bins = (struct bins){.is_logarithmic = histogram->n_counts > 1};
    for (size_t i = 0; i < histogram->n_counts && bins->count < BINS_MAX; i++) {
        double low = histogram->lows[i], before = i > 0 ? histogram->highs[i - 1] : 0;
        bool is_beside = isfinite(distance(before, low, true));
        if (!is_beside || place_of(histogram, i, octaves) != place_of(histogram, i - 1, octaves)) {
            if (is_beside && before < low)
                append(bins, (struct bin){before, .to = low});
            append(bins, (struct bin){.from = low});
        }
        bins->rows[bins->count - 1].to = histogram->highs[i];
        bins->rows[bins->count - 1].count += histogram->counts[i];
        bins->total += histogram->counts[i];
    }
}

/* Round edges would cut wide buckets, whose samples could only be shared out by a guess. So a row
 * is one bucket, or as few as fit. The error is that of half a bucket, and a little more. */
static void fit_whole_buckets(const Welford__Figures *figures, size_t max_rows, struct bins *bins)
{
    int doublings = ilogb(2 * log2(1 + fmin(figures->quantiles_error, MAGNITUDE_MAX)));
    do
        join_buckets(figures->histogram, ldexp(1, doublings), bins);
    while ((bins->count > max_rows || bins->count == BINS_MAX) && doublings++ < MAX_DOUBLINGS);
}

/* ---- Any sketch ---- */

static double entropy_bits(const struct bins *bins)
{
    double bits = 0;
    for (size_t i = 0; i < bins->count; i++) {
        double share = bins->rows[i].count / bins->total;
        bits -= share > 0 ? share * log2(share) : 0;
    }
    return bits;
}

static bool is_sound(const Welford__Histogram *histogram)
{
    double before = -MAGNITUDE_MAX;
    for (size_t i = 0; i < histogram_size(histogram); i++) {
        if (!(histogram->lows[i] >= before && histogram->highs[i] >= histogram->lows[i] &&
              histogram->counts[i] > 0 && isfinite(histogram->counts[i])))
            return false;
        before = histogram->highs[i];
    }
    return histogram_size(histogram) > 0 && before <= MAGNITUDE_MAX;
}

bool bins_gather(const Welford__Statistics *series, size_t max_rows, struct bins *bins)
{
    const Welford__Histogram *histogram = series->figures ? series->figures->histogram : NULL;
    if (!histogram || !is_sound(histogram))
        return false;
    if (series->figures->quantiles_error > COARSE_ERROR) {
        fit_whole_buckets(series->figures, max_rows, bins);
        return true;
    }
    struct span middle = middle_of(histogram);
    fit(series, middle, false, max_rows, bins);
    double decades = distance(lowest(middle), highest(middle), true);
    if (isfinite(decades) && decades >= log10(LOGARITHMIC_MIN_RATIO)) {
        struct bins other;
        fit(series, middle, true, max_rows, &other);
        if (entropy_bits(&other) > entropy_bits(bins) + LOGARITHMIC_MIN_BITS)
            *bins = other;
    }
    return true;
}
