/* What one cell of a table holds, read with either decimal mark. Pure. */
#pragma once

#include "proto/text.h"

#define CELL_UNIT_SIZE 16

enum decimal {
    DECIMAL_UNKNOWN,
    DECIMAL_POINT,
    DECIMAL_COMMA
};

struct cell {
    enum {
        CELL_EMPTY,
        CELL_MISSING, /* a word for "no value", such as NA */
        CELL_NUMBER,
        CELL_DURATION, /* such as 1-02:03:04; it reads as a number of seconds */
        CELL_BROKEN,   /* stands for a number and is none, such as #DIV/0! or NaN */
        CELL_TEXT
    } kind;
    /* The remaining fields are set only for a number or a duration. */
    double with_point, with_comma; /* NaN if it cannot be read with that mark */
    enum decimal needs;            /* the only mark that it can be read with */
    enum decimal ambiguous;        /* the mark in it, if that may also separate thousands */
    char unit[CELL_UNIT_SIZE];
};

/* The caller has trimmed `text`. */
struct cell cell_read(struct text text);

static inline bool cell_is_text(struct text text)
{
    return cell_read(text).kind == CELL_TEXT;
}

/* Whether two units measure one thing, as K and M or s and min do. */
bool cell_units_are_scales(const char *first, const char *second);

#define CELL_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Whether `text` is one of `words`, which end in a NULL, in any ASCII case. */
bool cell_is_one_of(struct text text, const char *const *words);
