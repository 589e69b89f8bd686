#include "client/cli/readers/csv_header.h"

#include <ctype.h>
#include <unicase.h>

#include "client/cli/readers/reader.h"

char *csv_header_tidy(struct text header, char out[CSV_HEADER_SIZE])
{
    if (text_opens_with(header, "# "))
        header = reader_trim((struct text){header.data + 2, header.size - 2});
    size_t size = 0;
    for (size_t i = 0; i < header.size && size + 1 < CSV_HEADER_SIZE; i++) {
        if (!isspace((uint8_t)header.data[i]))
            out[size++] = header.data[i];
        else if (size > 0 && out[size - 1] != ' ')
            out[size++] = ' ';
    }
    out[size] = '\0';
    return out;
}

const char *csv_header_unit(const char *header)
{
    return header + strcspn(header, "[(");
}

static bool is_alike(struct text a, struct text b)
{
    int order;
    return u8_casecmp((const uint8_t *)a.data, a.size, (const uint8_t *)b.data, b.size, NULL,
                      UNINORM_NFKD, &order) == 0 &&
           order == 0;
}

bool csv_header_has_same_quantity(const char *header, const char *other)
{
    const char *unit = csv_header_unit(header), *other_unit = csv_header_unit(other);
    return *unit && *other_unit &&
           is_alike((struct text){header, (size_t)(unit - header)},
                    (struct text){other, (size_t)(other_unit - other)});
}

bool csv_header_matches(struct text header, const char *wanted)
{
    char tidy[CSV_HEADER_SIZE], tidy_wanted[CSV_HEADER_SIZE];
    csv_header_tidy(header, tidy);
    struct text bare = reader_trim((struct text){tidy, (size_t)(csv_header_unit(tidy) - tidy)});
    struct text word = text_of(csv_header_tidy(reader_trim(text_of(wanted)), tidy_wanted));
    return word.size > 0 && (is_alike(text_of(tidy), word) || is_alike(bare, word));
}
