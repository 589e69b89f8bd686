#include "client/cli/readers/csv_claim.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/readers/csv_header.h"
#include "client/cli/readers/csv_shape.h"

static int compare_names(const void *first, const void *second)
{
    return strcasecmp(first, second);
}

static bool is_known(const struct csv_claims *claims, struct text cell)
{
    char name[CSV_HEADER_SIZE];
    return tfind(csv_header_tidy(cell, name), &claims->known_names, compare_names) != NULL;
}

void csv_claims_learn(struct csv_claims *claims, const struct csv_row *header)
{
    for (size_t i = csv_shape_opens_with_time(header); i < header->extent; i++) {
        if (header->cells[i].size == 0 || is_known(claims, header->cells[i]))
            continue;
        char *name = strdup(csv_header_tidy(header->cells[i], (char[CSV_HEADER_SIZE]){0}));
        if (name && !tsearch(name, &claims->known_names, compare_names))
            free(name);
    }
}

void csv_claims_forget(struct csv_claims *claims)
{
    tdestroy(claims->known_names, free);
    claims->known_names = NULL;
}

size_t csv_claims_count_known(const struct csv_claims *claims, const struct csv_row *line)
{
    size_t known = 0;
    for (size_t i = 0; i < line->extent; i++)
        known += cell_is_text(line->cells[i]) && is_known(claims, line->cells[i]);
    return known;
}

static bool is_most(size_t known, const struct csv_row *line)
{
    return 2 * known > line->extent - csv_shape_opens_with_time(line);
}

static bool has_name_in_place(const struct csv_body *body, const struct csv_row *line, size_t index)
{
    char name[CSV_HEADER_SIZE], other[CSV_HEADER_SIZE];
    return strcmp(csv_header_tidy(line->cells[index], name),
                  csv_header_tidy(csv_row_cell(body->header, index), other)) == 0;
}

/* Only the first cell of a header may be empty, above the labels of the rows. */
static bool has_gaps(const struct csv_row *line)
{
    for (size_t i = 1; i < line->extent; i++)
        if (line->cells[i].size == 0)
            return true;
    return false;
}

/* Whether the line has a word that programs write in place of a number that they failed to get. A
 * word that an earlier header has had does not count. */
static bool tells_of_failure(const struct csv_claims *claims, const struct csv_row *line)
{
    static const char *const words[] = {
        "error",  "err",     "fail",     "failed",  "timeout", "down", "offline",     "unknown",
        "killed", "crashed", "diverged", "missing", "skipped", "oom",  "unreachable", NULL};
    for (size_t i = 0; i < line->extent; i++)
        if (cell_is_one_of(line->cells[i], words) && !is_known(claims, line->cells[i]))
            return true;
    return false;
}

bool csv_claims_is_sure(const struct csv_claims *claims, const struct csv_body *body,
                        const struct csv_row *line)
{
    size_t same = 0, known = 0;
    while (same < line->extent && has_name_in_place(body, line, same))
        same++;
    if (same == line->extent && same == body->header->extent)
        return true;
    if (line->is_comment || body->options->tables == TABLES_ONE || has_gaps(line))
        return false;
    for (size_t i = 0; i < line->extent; i++) {
        bool is_name = is_known(claims, line->cells[i]);
        if (!is_name && !cell_is_text(line->cells[i]) && i > 0)
            return false;
        known += is_name;
    }
    return is_most(known, line) && csv_claims_count_known(claims, line) > 1 &&
           !tells_of_failure(claims, line);
}

/* Headers differ from each other, and a label such as n3 belongs to a row. */
static bool looks_like_row(const struct csv_body *body, const struct csv_row *line)
{
    for (size_t i = csv_shape_opens_with_time(body->header); i < line->extent; i++) {
        struct text cell = line->cells[i];
        if (i > 0 && text_equal(cell, line->cells[i - 1]))
            return true;
        for (size_t k = 0; k < cell.size && !body->is_number[i]; k++)
            if (isdigit((uint8_t)cell.data[k]))
                return true;
    }
    return false;
}

/* The row below the line would also fit the current table. So the line could be a header, a remark,
 * or a row with words for its numbers. */
static enum csv_claim weigh_same_width(const struct csv_claims *claims, const struct csv_body *body,
                                       const struct csv_row *line, bool is_sentence, bool after_gap)
{
    bool is_failure = tells_of_failure(claims, line), keeps_name = false;
    for (size_t i = 0; i < line->extent; i++)
        keeps_name |= line->cells[i].size > 0 && has_name_in_place(body, line, i) &&
                      (!is_failure || (body->has_rows && body->is_number[i]));
    size_t known = csv_claims_count_known(claims, line);
    if (keeps_name || (is_most(known, line) && !is_failure))
        return CLAIM_NAMED;
    bool is_sar_header = after_gap && csv_shape_opens_with_time(body->header) &&
                         (csv_shape_opens_with_time(line) ||
                          csv_shape_find_totals(line).data == line->cells[0].data);
    if (!body->has_rows) {
        if (!after_gap || line->is_comment)
            return CLAIM_NONE;
        return is_sar_header || line->extent != body->header->extent ? CLAIM_FITS : CLAIM_DOUBTFUL;
    }
    if (looks_like_row(body, line))
        return CLAIM_NONE;
    size_t numbers = csv_body_compare(body, line).numbers;
    if (line->is_comment && !body->header->is_comment)
        return numbers == body->layout.count && !is_failure ? CLAIM_DOUBTFUL : CLAIM_NONE;
    if (numbers < 2 && !line->is_comment && !after_gap)
        return CLAIM_FAINT;
    /* New words alone prove nothing. They must have the marks of the current header too. */
    bool is_marked = line->is_comment || is_sar_header;
    return is_marked && !is_sentence && !is_failure && known == 0 ? CLAIM_FITS : CLAIM_DOUBTFUL;
}

/* A sentence may have the width of a table, and a name of one, by chance. So it is a mere remark,
 * unless the current header is written in the same way. */
enum csv_claim csv_claims_weigh(struct csv_claims *claims, struct csv_body *body,
                                const struct csv_row *line, const struct csv_row *below)
{
    if (body->options->tables == TABLES_ONE)
        return CLAIM_NONE;
    bool goes_on = csv_body_fits(body, below, &claims->trial);
    if (!csv_layout_fits(&claims->trial, line, below))
        return CLAIM_NONE;
    size_t known = csv_claims_count_known(claims, line), width = claims->trial.count;
    bool is_sentence = line->is_prose && (line->spans || !below->is_prose);
    bool is_remark =
        is_sentence && !(body->header->is_prose && body->header->is_comment == line->is_comment);
    goes_on &= !body->is_open || is_sentence || !line->spans || width == body->layout.count;
    bool is_named = known > (is_remark ? line->extent / 2 : 0);
    if (!is_named &&
        (width < 2 || (is_sentence && !csv_shape_is_mostly_values(csv_shape_of(below)))))
        return CLAIM_NONE;
    enum csv_claim claim = is_named ? CLAIM_NAMED : CLAIM_FITS;
    if (goes_on && (has_gaps(line) || (is_remark && !is_named)))
        return CLAIM_NONE;
    if (goes_on)
        claim =
            weigh_same_width(claims, body, line, is_sentence, line->after_gap && !below->after_gap);
    return claim == CLAIM_FITS && csv_shape_is_units(line) ? CLAIM_UNITS : claim;
}
