#include "client/cli/histogram.h"

#include <math.h>

#include "client/cli/bins.h"
#include "client/cli/field.h"
#include "client/cli/table.h"

#define ROWS_MAX 28
#define BAR_MAX_CELLS 60
#define BAR_SIZE (BAR_MAX_CELLS * sizeof "█")
#define NOTES_MAX 2

/* Any samples at all get a mark, so that a thin tail shows beside a tall mode. */
static const char *draw_bar(const struct bin *row, double cells, char out[BAR_SIZE])
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    long length = row->count == 0 ? 0
                  : row->is_tail  ? 8 * lround(fmax(1, cells))
                                  : lround(fmax(1, 8 * cells));
    char *end = out;
    for (; length >= 8; length -= 8)
        end = stpcpy(end, row->is_tail ? "░" : "█");
    stpcpy(end, eighths[length]);
    return out;
}

static const char *share_figure(double share, char out[FIGURE_SIZE])
{
    if (share > 0 && share < 0.0005)
        return "<0.1%";
    snprintf(out, FIGURE_SIZE, "%.1f%%", 100 * share);
    return out;
}

/* A round edge is shown as it is. The edge of a bucket gets enough digits for its row's width. */
static const char *edge_figure(const struct bin *row, double edge, char out[FIGURE_SIZE])
{
    return figure_within(edge, row->to - row->from, out);
}

#define ROW_CELLS(bins, row)                                                                       \
    edge_figure(row, (row)->from, FIGURE), edge_figure(row, (row)->to, FIGURE),                    \
        figure_plain((row)->count, FIGURE), share_figure((row)->count / (bins)->total, FIGURE)

static void draw_rows(FILE *out, const struct bins *bins, int columns)
{
    static struct table table;
    table_start(&table, out, "rrrrl");
    TABLE_ROW(&table, "FROM", "TO", "COUNT", "SHARE", "");
    double tallest = 0;
    for (const struct bin *row = bins->rows; row < bins->rows + bins->count; row++) {
        table_widen(&table, (const char *const[]){ROW_CELLS(bins, row), ""});
        tallest = fmax(tallest, row->count);
    }
    double cells = fmax(1, fmin(BAR_MAX_CELLS, columns - table_width(&table)));
    for (const struct bin *row = bins->rows; row < bins->rows + bins->count; row++)
        TABLE_ROW(&table, ROW_CELLS(bins, row),
                  draw_bar(row, cells * (row->count / tallest), (char[BAR_SIZE]){0}));
    table_flush(&table);
}

static int list_notes(const struct bins *bins, const char *notes[NOTES_MAX])
{
    int count = 0;
    bool has_tail = false;
    for (size_t i = 0; i < bins->count; i++)
        has_tail |= bins->rows[i].is_tail;
    if (bins->is_logarithmic)
        notes[count++] = "The rows are logarithmic: each is wider than the one nearer to 0.";
    if (has_tail)
        notes[count++] = "Rows with ░ are far from most samples, and on a coarser scale.";
    else if (bins->count == 1 && bins->rows->from < bins->rows->to)
        notes[count++] = "The samples are too close together for the sketch to tell them apart.";
    return count;
}

int histogram_draw(FILE *out, const Welford__Statistics *series, int columns, int max_lines)
{
    int max_rows = max_lines - 1 - NOTES_MAX;
    struct bins bins;
    if (!bins_gather(series, (size_t)fmax(1, fmin(max_rows, ROWS_MAX)), &bins)) {
        fprintf(out, "No histogram: %s.\n",
                field_has_sketch(series) ? "the node sent no sound buckets"
                                         : field_why_missing(series, STATISTIC(QUANTILE)));
        return 1;
    }
    draw_rows(out, &bins, columns);
    const char *notes[NOTES_MAX];
    int note_count = list_notes(&bins, notes);
    for (int i = 0; i < note_count; i++)
        fprintf(out, "%s\n", notes[i]);
    return 1 + (int)bins.count + note_count;
}
