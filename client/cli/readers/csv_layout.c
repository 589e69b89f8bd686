#include "client/cli/readers/csv_layout.h"

#include <ctype.h>

#include "client/cli/readers/csv_cell.h"

static struct text join(struct text first, struct text last)
{
    return (struct text){first.data, (size_t)(last.data - first.data) + last.size};
}

static bool follows_closely(const struct csv_row *row, size_t word)
{
    return row->spans[word].begin == row->spans[word - 1].end + 1;
}

/* Two words such as "12 345" are never one cell, which would read as a number with thousands. */
static bool opens_with_two_numbers(const struct csv_row *row, size_t first)
{
    struct text next = row->cells[first + 1];
    return next.size > 0 && (isdigit((uint8_t)*next.data) || cell_read(next).kind == CELL_NUMBER) &&
           cell_read(row->cells[first]).kind == CELL_NUMBER;
}

/* Returns the index of the word after the last word of the cell that opens with `first`. A cell
 * that begins where its header does may extend past the header's end. */
static size_t end_of_cell(const struct csv_row *row, size_t first, struct csv_span header,
                          uint32_t limit)
{
    bool may_overflow = row->spans[first].begin == header.begin;
    size_t word = first + 1;
    while (
        word < row->count && follows_closely(row, word) &&
        (row->spans[word].begin < header.end || (may_overflow && row->spans[word].end < limit)) &&
        !opens_with_two_numbers(row, first))
        word++;
    return word;
}

/* Each cell must share an edge with its header or lie within it. A value that was too wide for its
 * column has pushed the others aside, and then this fails. */
static bool place_by_position(struct csv_layout *layout, const struct csv_row *row)
{
    size_t word = 0;
    for (size_t column = 0; column < layout->count; column++) {
        struct csv_span header = layout->spans[column];
        layout->cells[column] = text_of("");
        if (word == row->count || row->spans[word].begin >= header.end)
            continue;
        uint32_t limit = column + 1 < layout->count ? layout->spans[column + 1].begin : UINT32_MAX;
        size_t first = word;
        word = end_of_cell(row, first, header, limit);
        struct csv_span cell = {row->spans[first].begin, row->spans[word - 1].end};
        bool is_within = cell.begin > header.begin && cell.end < header.end;
        if (cell.end >= limit || (column > 0 && cell.begin <= layout->spans[column - 1].end) ||
            !(cell.begin == header.begin || cell.end == header.end || is_within))
            return false;
        layout->cells[column] = join(row->cells[first], row->cells[word - 1]);
    }
    return word == row->count;
}

/* Words with single blanks may line up by chance. So their count decides if it equals `expected`,
 * unless they begin past the first column. */
static bool lines_up(struct csv_layout *layout, const struct csv_row *row, size_t expected)
{
    bool is_counted = row->count == expected && row->spans[0].begin < layout->spans[0].end;
    return (!row->is_prose || (layout->is_padded && !is_counted)) && place_by_position(layout, row);
}

/* The last column of ps or vmstat -t is text with blanks, also in a row that was pushed aside. */
static bool ends_in_text(struct csv_layout *layout, const struct csv_row *row)
{
    size_t last = layout->count - 1;
    if (row->count <= layout->count || last == 0 || !layout->is_padded || row->is_prose ||
        row->spans[last].begin <= layout->spans[last - 1].end || !follows_closely(row, last + 1) ||
        !cell_is_text(row->cells[last]))
        return false;
    memcpy(layout->cells, row->cells, last * sizeof *row->cells);
    layout->cells[last] = join(row->cells[last], row->cells[row->count - 1]);
    return true;
}

bool csv_layout_place(struct csv_layout *layout, const struct csv_row *row, struct csv_row *placed)
{
    *placed = *row;
    if (row->spans && (lines_up(layout, row, layout->count) || ends_in_text(layout, row))) {
        placed->cells = layout->cells;
        placed->count = placed->extent = layout->count;
    }
    return placed->count >= layout->count && placed->extent <= layout->count;
}

/* The words of a row that stand under some part of its header. */
struct beneath {
    size_t first, count;
    bool begins_flush, ends_flush;
};

static struct beneath look_beneath(const struct csv_row *row, struct csv_span part)
{
    struct beneath found = {0};
    for (size_t i = 0; i < row->count && row->spans[i].begin < part.end; i++) {
        found.first += row->spans[i].end <= part.begin;
        found.count += row->spans[i].end > part.begin;
        found.begins_flush |= row->spans[i].begin == part.begin;
        found.ends_flush |= row->spans[i].end == part.end;
    }
    return found;
}

/* Words of a header with single blanks are one name if one cell stands under them: not two numbers,
 * nor a word at the edge of each. */
static bool is_one_name(const struct csv_row *header, size_t first, size_t end,
                        const struct csv_row *below)
{
    struct beneath cell = look_beneath(
        below, (struct csv_span){header->spans[first].begin, header->spans[end - 1].end});
    bool pairs_up = cell.count == end - first;
    for (size_t i = 0; i < cell.count; i++) {
        size_t word = cell.first + i;
        if (i > 0 && (!follows_closely(below, word) || opens_with_two_numbers(below, word - 1)))
            return false;
        pairs_up = pairs_up && (below->spans[word].begin == header->spans[first + i].begin ||
                                below->spans[word].end == header->spans[first + i].end);
    }
    return cell.count == 0 || (!pairs_up && (cell.begins_flush || cell.ends_flush));
}

/* Where single blanks also separate columns, two parts of a header are one name if a value spans
 * the blank, or if one part has no value and the other's is aligned to the far edge alone. */
static bool share_a_value(const struct csv_row *below, struct csv_span left, struct csv_span right)
{
    struct beneath first = look_beneath(below, left), second = look_beneath(below, right);
    return look_beneath(below, (struct csv_span){left.end, right.begin}).count > 0 ||
           (second.count == 0 && first.begins_flush && !first.ends_flush) ||
           (first.count == 0 && second.ends_flush && !second.begins_flush);
}

static bool continues_name(const struct csv_row *header, size_t word)
{
    struct text before = header->cells[word - 1], cell = header->cells[word];
    return text_equal(before, text_of("#")) || text_opens_with(cell, "[") ||
           text_opens_with(cell, "(");
}

static void add_column(struct csv_layout *layout, struct text name, struct csv_span span)
{
    layout->names[layout->count] = name;
    layout->spans[layout->count++] = span;
}

/* Adds the header's words as columns. The row `below`, if given, may show that several words are
 * one name. */
static void add_words(struct csv_layout *layout, const struct csv_row *header,
                      const struct csv_row *below)
{
    for (size_t first = 0, end; first < header->count; first = end) {
        for (end = first + 1; end < header->count && follows_closely(header, end);)
            end++;
        bool is_whole = below && end > first + 1 && is_one_name(header, first, end, below);
        add_column(layout, header->cells[first], header->spans[first]);
        for (size_t word = first + 1; word < end; word++) {
            size_t last = layout->count - 1;
            if (is_whole || continues_name(header, word) ||
                (below && share_a_value(below, layout->spans[last], header->spans[word]))) {
                layout->names[last] = join(layout->names[last], header->cells[word]);
                layout->spans[last].end = header->spans[word].end;
            } else {
                add_column(layout, header->cells[word], header->spans[word]);
            }
        }
    }
}

/* free, R and pandas write no header above the labels of their rows. Returns where the label of
 * `below` stands, or an empty span if it has no label. */
static struct csv_span find_label(const struct csv_row *header, const struct csv_row *below)
{
    size_t words = 1;
    while (words < below->count && follows_closely(below, words) &&
           cell_read(below->cells[words]).kind != CELL_NUMBER)
        words++;
    struct csv_span label = {below->spans[0].begin, below->spans[words - 1].end};
    bool has_label = label.end < header->spans[0].begin && header->count < CSV_MAX_COLUMNS &&
                     below->count > (header->is_comment ? header->count : words);
    return has_label ? label : (struct csv_span){0};
}

static bool find_by_position(struct csv_layout *layout, const struct csv_row *header,
                             const struct csv_row *below)
{
    struct csv_span label = find_label(header, below);
    bool has_labels = label.end > 0;
    if (has_labels)
        add_column(layout, text_of(""), label);
    add_words(layout, header, layout->is_padded || has_labels ? below : NULL);
    return lines_up(layout, below, header->count) &&
           (!has_labels || layout->cells[layout->count - 1].size > 0);
}

/* R's write.table aligns nothing, and has no header above its labels, which are in quotes. */
static bool has_quoted_label(const struct csv_row *header, const struct csv_row *below)
{
    return below->count == header->count + 1 &&
           below->spans[0].end - below->spans[0].begin == below->cells[0].size + strlen("\"\"");
}

void csv_layout_find(struct csv_layout *layout, const struct csv_row *header,
                     const struct csv_row *below)
{
    layout->is_padded = !header->is_prose;
    layout->count = 0;
    if (!header->spans || below == header) {
        layout->count = below == header ? header->count : header->extent;
        memcpy(layout->names, header->cells, layout->count * sizeof *header->cells);
        if (header->spans)
            memcpy(layout->spans, header->spans, layout->count * sizeof *header->spans);
    } else if (!find_by_position(layout, header, below)) {
        layout->count = 0;
        if (has_quoted_label(header, below))
            add_column(layout, text_of(""), (struct csv_span){0});
        add_words(layout, header, NULL);
    }
}

bool csv_layout_fits(struct csv_layout *layout, const struct csv_row *header,
                     const struct csv_row *below)
{
    struct csv_row placed;
    csv_layout_find(layout, header, below);
    return csv_layout_place(layout, below, &placed);
}
