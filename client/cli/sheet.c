#include "client/cli/sheet.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <unistr.h>
#include <uniwidth.h>

#include "client/cli/histogram.h"
#include "proto/instant.h"
#include "proto/json.h"

#define SECTION_COUNT (2 * (size_t)TYPE_END)
#define HISTOGRAM_MIN_LINES 8

enum note {
    NOTE_RATE = 1,
    NOTE_PARTIAL = 2,
    NOTE_NO_QUANTILES = 4,
    NOTE_COARSE = 8,
    NOTE_HISTOGRAMS = 16,
};

/* ---- Columns ---- */

/* STATISTIC_QUANTILE stands for all the quantiles, and is left out where there is no sketch. */
struct columns {
    size_t count;
    enum statistic_kind kinds[8];
};

#define KINDS(...) ((enum statistic_kind[]){__VA_ARGS__})
#define COLUMNS(...)                                                                               \
    {                                                                                              \
        sizeof KINDS(__VA_ARGS__) / sizeof(enum statistic_kind),                                   \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static const struct columns columns_by_type[TYPE_END] = {
    [TYPE_VALUES] = COLUMNS(STATISTIC_COUNT, STATISTIC_MEAN, STATISTIC_STDDEV, STATISTIC_VARIANCE,
                            STATISTIC_MIN, STATISTIC_MAX, STATISTIC_LAST, STATISTIC_QUANTILE),
    [TYPE_COUNTER] = COLUMNS(STATISTIC_COUNT, STATISTIC_SUM, STATISTIC_RATE, STATISTIC_QUANTILE),
    [TYPE_GAUGE] = COLUMNS(STATISTIC_COUNT, STATISTIC_LAST, STATISTIC_LAST_SUM, STATISTIC_QUANTILE,
                           STATISTIC_MEAN, STATISTIC_STDDEV, STATISTIC_MIN, STATISTIC_MAX),
    [TYPE_SET] = COLUMNS(STATISTIC_COUNT, STATISTIC_DISTINCT),
};

/* A narrow terminal loses the later columns, so a live view has the quantiles early. */
static const struct columns live_values =
    COLUMNS(STATISTIC_COUNT, STATISTIC_MEAN, STATISTIC_QUANTILE, STATISTIC_STDDEV, STATISTIC_LAST,
            STATISTIC_MIN, STATISTIC_MAX);

static bool is_live(const struct sheet *sheet)
{
    return sheet->state.size.lines > 0;
}

static void add_quantile_columns(struct section *section, const Welford__Query *query)
{
    static const double usual[] = {0.5, 0.99};
    size_t count = query->n_quantiles ? query->n_quantiles : sizeof usual / sizeof *usual;
    for (size_t i = 0; i < count; i++)
        section->columns[section->column_count++] = (struct statistic){
            STATISTIC_QUANTILE, query->n_quantiles ? query->quantiles[i] : usual[i]};
}

static void with_titles(struct section *section, void (*use)(struct table *, const char *const *))
{
    char titles[TABLE_MAX_COLUMNS][STATISTIC_NAME_SIZE];
    const char *cells[TABLE_MAX_COLUMNS] = {"SERIES"};
    for (size_t i = 0; i < section->column_count; i++) {
        cells[i + 1] = statistic_name(section->columns[i], titles[i]);
        for (char *at = titles[i]; *at; at++)
            *at = (char)toupper(*at);
    }
    use(&section->table, cells);
}

static void open_section(struct sheet *sheet, struct section *section,
                         const Welford__Statistics *series)
{
    enum series_type type = field_type(series);
    const struct columns *columns =
        type == TYPE_VALUES && is_live(sheet) ? &live_values : &columns_by_type[type];
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->kinds[i] != STATISTIC_QUANTILE)
            section->columns[section->column_count++] =
                (struct statistic){.kind = columns->kinds[i]};
        else if (field_has_sketch(series))
            add_quantile_columns(section, sheet->state.query);
    }
    section->alignment[0] = 'l';
    memset(section->alignment + 1, 'r', section->column_count);
    section->alignment[1 + section->column_count] = '\0';
    table_start(&section->table, sheet->state.out, section->alignment);
    section->table.max_width = is_live(sheet) ? sheet->state.size.columns : 0;
    with_titles(section, table_widen);
}

/* ---- Rows ---- */

static void print_section(struct sheet *sheet, struct section *section, bool repeats_titles)
{
    struct sheet_state *state = &sheet->state;
    if (state->last_printed != section || repeats_titles) {
        if (state->last_printed)
            fputc('\n', state->out);
        with_titles(section, table_print);
    }
    state->last_printed = section;
    table_flush(&section->table);
}

/* Cuts a label to `columns`. Keeps the end, which has the tags that tell series apart. */
static const char *shorten(const char *label, int columns, char out[LABEL_SIZE])
{
    const uint8_t *tail = (const uint8_t *)label;
    int width = u8_strwidth(tail, "UTF-8");
    if (width <= columns)
        return label;
    for (ucs4_t character; *tail && width >= columns;) {
        tail += u8_mbtouc(&character, tail, strlen((const char *)tail));
        width -= uc_width(character, "UTF-8");
    }
    snprintf(out, LABEL_SIZE, "…%s", tail);
    return out;
}

static void add_cells(struct sheet *sheet, struct section *section, const char **cells)
{
    if (table_is_full(&section->table))
        print_section(sheet, section, false);
    table_add(&section->table, cells);
    sheet->state.lines_left -= is_live(sheet);
}

static const char *fit_label(const struct sheet *sheet, const char *label, char out[LABEL_SIZE])
{
    int half = sheet->state.size.columns / 2;
    return is_live(sheet)
               ? shorten(label, half < TABLE_COLUMN_MAX_WIDTH ? half : TABLE_COLUMN_MAX_WIDTH, out)
               : label;
}

static void add_row(struct sheet *sheet, struct section *section, const char *label,
                    const Welford__Statistics *series)
{
    char figures[TABLE_MAX_COLUMNS][FIGURE_SIZE + 1];
    const char *cells[TABLE_MAX_COLUMNS] = {label};
    for (size_t i = 0; i < section->column_count; i++) {
        cells[i + 1] = field_figure(series, section->columns[i], figures[i]);
        if (section->columns[i].kind == STATISTIC_QUANTILE && field_is_partial(series)) {
            stpcpy(strchr(figures[i], '\0'), "*");
            sheet->state.least_covered =
                fmin(sheet->state.least_covered, series->figures->quantiles_covered);
        }
    }
    add_cells(sheet, section, cells);
}

static void add_bucket(struct sheet *sheet, struct section *section, const Welford__Bucket *bucket)
{
    const Welford__Query *query = sheet->state.query;
    char start[INSTANT_TEXT_SIZE], span[sizeof start + FIGURE_SIZE + 8];
    double seconds = ((double)bucket->to_unix_ms - (double)bucket->from_unix_ms) / 1000;
    /* Who gives times reads them back in the same zone, as in the heading. */
    bool is_local = query->from_unix_ms || query->to_unix_ms || query->step_ms;
    snprintf(span, sizeof span, "  %s, %s",
             (is_local ? instant_format : json_format_time)(bucket->from_unix_ms, start),
             figure_seconds(seconds, FIGURE));
    Welford__Statistics part = statistics_of_bucket(bucket);
    add_row(sheet, section, span, &part);
}

/* ---- The total of a gauge's series, in a row below them ---- */

static void end_total(struct sheet *sheet)
{
    struct gauge_total *total = &sheet->state.total;
    if (total->series_count > 1 && sheet->state.lines_left > 0 && sheet->state.hidden_count == 0) {
        char label[LABEL_SIZE + FIGURE_SIZE + 16], shorter[LABEL_SIZE], figure[FIGURE_SIZE];
        snprintf(label, sizeof label, "%s, all %zu", total->name, total->series_count);
        const char *cells[TABLE_MAX_COLUMNS] = {fit_label(sheet, label, shorter)};
        for (size_t i = 0; i < total->section->column_count; i++)
            cells[i + 1] = total->section->columns[i].kind == STATISTIC_LAST_SUM
                               ? figure_plain(total->last_sum, figure)
                               : "";
        add_cells(sheet, total->section, cells);
    }
    total->series_count = 0;
    total->last_sum = 0;
}

static void add_to_total(struct sheet *sheet, struct section *section,
                         const Welford__Statistics *gauge)
{
    struct gauge_total *total = &sheet->state.total;
    struct text name = text_of_bytes(gauge->name);
    snprintf(total->name, sizeof total->name, "%.*s", (int)name.size, name.data);
    total->series_count++;
    total->last_sum += statistic_of(gauge, STATISTIC(LAST_SUM));
    total->section = section;
}

/* ---- The sheet ---- */

void sheet_start(struct sheet *sheet, FILE *out, const Welford__Query *query,
                 struct sheet_size size)
{
    /* A live view keeps a line for the count of the series that do not fit. */
    sheet->state = (struct sheet_state){out, query, size, size.lines > 0 ? size.lines - 1 : INT_MAX,
                                        .least_covered = 1};
    for (size_t i = 0; i < SECTION_COUNT; i++)
        sheet->sections[i].column_count = 0;
}

static unsigned notes_on(const Welford__Statistics *series, const Welford__Query *query)
{
    bool lacks_quantiles = query->n_quantiles > 0 && !query->histogram && !field_has_sketch(series);
    return (field_type(series) == TYPE_COUNTER ? NOTE_RATE : 0) |
           (field_is_partial(series) ? NOTE_PARTIAL : 0) |
           (field_is_coarse(series) ? NOTE_COARSE : 0) |
           (field_is_of_histograms(series) ? NOTE_HISTOGRAMS : 0) |
           (lacks_quantiles ? NOTE_NO_QUANTILES : 0);
}

/* Takes the lines of the titles and the notes that a series brings with it. Returns false if they
 * and the series do not fit. The first series is always shown, as far as the screen goes. */
static bool make_room(struct sheet *sheet, const struct section *section, unsigned notes)
{
    struct sheet_state *state = &sheet->state;
    if (!is_live(sheet))
        return true;
    int lines = __builtin_popcount(notes & ~state->notes);
    if (section->column_count == 0 || state->query->histogram)
        lines += 1 + (state->shown_count > 0);
    int least = lines + 1 + (state->query->histogram ? HISTOGRAM_MIN_LINES : 0);
    if (state->hidden_count > 0 || (state->shown_count > 0 && least > state->lines_left))
        return false;
    state->lines_left -= lines;
    return true;
}

static void add_histogram(struct sheet *sheet, struct section *section,
                          const Welford__Statistics *series)
{
    struct sheet_state *state = &sheet->state;
    print_section(sheet, section, true);
    fputc('\n', state->out);
    int lines = 1 + histogram_draw(state->out, series, state->size.columns, state->lines_left - 1);
    state->lines_left -= is_live(sheet) ? lines : 0;
}

void sheet_add(struct sheet *sheet, const Welford__Statistics *series)
{
    struct sheet_state *state = &sheet->state;
    enum series_type type = field_type(series);
    struct section *section = &sheet->sections[2 * type + !field_has_sketch(series)];
    if (!text_equal(text_of_bytes(series->name), text_of(state->total.name)))
        end_total(sheet);
    unsigned notes = notes_on(series, state->query);
    if (!make_room(sheet, section, notes)) {
        state->hidden_count++;
        return;
    }
    if (notes & ~state->notes & NOTE_NO_QUANTILES)
        state->why_no_quantiles = field_why_missing(series, STATISTIC(QUANTILE));
    state->notes |= notes;
    state->most_error = fmax(state->most_error, figures_error(series->figures));
    state->shown_count++;
    if (section->column_count == 0)
        open_section(sheet, section, series);

    char label[LABEL_SIZE], shorter[LABEL_SIZE];
    add_row(sheet, section, fit_label(sheet, field_label(series, label), shorter), series);
    /* If the timeline does not fit, show its newest buckets. */
    int room = state->lines_left - (state->query->histogram ? HISTOGRAM_MIN_LINES : 0);
    size_t fitting = room > 0 ? (size_t)room : 0;
    for (size_t i = series->n_buckets > fitting ? series->n_buckets - fitting : 0;
         i < series->n_buckets; i++)
        add_bucket(sheet, section, series->buckets[i]);
    if (state->query->histogram)
        add_histogram(sheet, section, series);
    else if (type == TYPE_GAUGE)
        add_to_total(sheet, section, series);
}

static void print_notes(const struct sheet *sheet)
{
    const struct sheet_state *state = &sheet->state;
    if (state->notes && !is_live(sheet))
        fputc('\n', state->out);
    if (state->notes & NOTE_RATE)
        fputs("RATE is the sum per second.\n", state->out);
    if (state->notes & NOTE_PARTIAL)
        fprintf(state->out,
                "* Of only part of the samples, down to %s. The rest are in no sketch.\n",
                figure_share(state->least_covered, FIGURE));
    if (state->notes & NOTE_COARSE)
        field_note_error(state->out, state->most_error);
    if (state->notes & NOTE_HISTOGRAMS)
        fputs("- Not known: a sender's histogram has no variance, and may lack min and max.\n",
              state->out);
    if (state->notes & NOTE_NO_QUANTILES)
        fprintf(state->out, "Not every series has quantiles: %s.\n", state->why_no_quantiles);
    if (state->hidden_count > 0)
        fprintf(state->out, "… and %zu more series\n", state->hidden_count);
}

void sheet_finish(struct sheet *sheet, bool is_whole)
{
    if (is_whole)
        end_total(sheet);
    int label_width = 0;
    struct section *end = sheet->sections + SECTION_COUNT;
    for (struct section *section = sheet->sections; section < end; section++)
        if (section->column_count > 0 && section->table.widths[0] > label_width)
            label_width = section->table.widths[0];
    for (struct section *section = sheet->sections; section < end; section++) {
        if (section->column_count == 0 || section->table.used == 0)
            continue;
        /* The tables line up, unless that would cost a live view its last columns. */
        if (!is_live(sheet) && section != sheet->state.last_printed)
            section->table.widths[0] = label_width;
        print_section(sheet, section, false);
    }
    print_notes(sheet);
}
