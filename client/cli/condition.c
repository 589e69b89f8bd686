#include "client/cli/condition.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "client/cli/field.h"
#include "proto/number.h"

#define BLANKS " \t\r\n"
#define SIGNS "<>=!"

static const struct relation relations[] = {
    {"<", .below = true},
    {"<=", .below = true, .equal = true},
    {">", .above = true},
    {">=", .above = true, .equal = true},
    {"==", .equal = true},
    {"=", .equal = true},
    {"!=", .below = true, .above = true},
};

/* Takes the next word: consecutive signs, or other characters up to a blank or a sign. The word is
 * empty at the end of the text. */
static struct text next_word(const char **at)
{
    const char *start = *at + strspn(*at, BLANKS);
    size_t signs = strspn(start, SIGNS), size = signs ? signs : strcspn(start, BLANKS SIGNS);
    *at = start + size;
    return (struct text){start, size};
}

static bool is_word(struct text word, const char *name)
{
    return word.size == strlen(name) && strncasecmp(word.data, name, word.size) == 0;
}

static bool expected(const char *what, struct text found, struct error *error)
{
    if (found.size == 0)
        return error_set(error, REASON(BAD_REQUEST), "it ends where it needs %s", what);
    return error_set(error, REASON(BAD_REQUEST), "\"%s\" stands where it needs %s",
                     TEXT_EXCERPT(found), what);
}

static bool parse_clause(const char **at, struct clause *clause, struct error *error)
{
    *clause = (struct clause){0};
    struct text word = next_word(at);
    if (word.size == 0)
        return expected("a statistic, such as mean or p99", word, error);
    if (!statistic_parse(word, &clause->statistic, error))
        return false;
    word = next_word(at);
    for (size_t i = 0; i < sizeof relations / sizeof *relations; i++)
        if (is_word(word, relations[i].sign))
            clause->relation = &relations[i];
    if (!clause->relation)
        return expected("<, <=, >, >=, == or !=, in quotes against the shell", word, error);
    word = next_word(at);
    return (number_parse(word.data, word.size, &clause->bound) && isfinite(clause->bound)) ||
           expected("a number, such as 0.5 or 1e-6", word, error);
}

bool condition_parse(const char *text, struct condition *condition, struct error *error)
{
    for (condition->count = 0; condition->count < CONDITION_MAX_CLAUSES;) {
        if (!parse_clause(&text, &condition->clauses[condition->count++], error))
            return false;
        struct text word = next_word(&text);
        if (word.size == 0)
            return true;
        if (!is_word(word, "and"))
            return expected("\"and\" or its end", word, error);
    }
    return error_set(error, REASON(BAD_REQUEST), "it has more than the limit of %d comparisons",
                     CONDITION_MAX_CLAUSES);
}

_Static_assert(CONDITION_MAX_CLAUSES <= QUANTILES_MAX, "a condition's quantiles fit a query");

void condition_prepare_query(const struct condition *condition, struct quantiles *quantiles,
                             Welford__Query *query)
{
    struct error never;
    quantiles->count = 0;
    query->skip_sketches = true;
    for (size_t i = 0; i < condition->count; i++) {
        struct statistic statistic = condition->clauses[i].statistic;
        query->skip_sketches &= !statistic_needs_sketch(statistic);
        if (statistic.kind == STATISTIC_QUANTILE)
            quantiles_add(quantiles, statistic.quantile, &never);
    }
    query->quantiles = quantiles->items;
    query->n_quantiles = quantiles->count;
}

double condition_value(const Welford__Statistics *series, struct statistic statistic)
{
    return statistic.kind == STATISTIC_QUANTILE && field_is_partial(series)
               ? NAN
               : statistic_of(series, statistic);
}

const struct clause *condition_unmet(const struct condition *condition,
                                     const Welford__Statistics *series)
{
    for (size_t i = 0; i < condition->count; i++) {
        const struct clause *clause = &condition->clauses[i];
        double value = condition_value(series, clause->statistic);
        if (!((clause->relation->below && value < clause->bound) ||
              (clause->relation->equal && value == clause->bound) ||
              (clause->relation->above && value > clause->bound)))
            return clause;
    }
    return NULL;
}
