/* The part of proto/number.h that the reader of times needs. The programs have it from C++, which
 * libwelford does without. This reads no "nan" or "inf", and no time has one. */
#include "proto/number.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

const char *number_scan(const char *begin, const char *end, double *value)
{
    char text[64] = "", *rest = text;
    for (size_t i = 0; i < sizeof text - 1 && begin + i < end; i++)
        text[i] = begin[i];
    text[strspn(text, "0123456789.eE+-")] = '\0';
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (plain) {
        *value = strtod_l(text, &rest, plain);
        freelocale(plain);
    }
    return rest > text ? begin + (rest - text) : NULL;
}

bool number_parse(const char *text, size_t size, double *value)
{
    return number_scan(text, text + size, value) == text + size;
}
