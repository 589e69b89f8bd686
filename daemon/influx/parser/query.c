#include "daemon/influx/parser/query.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

/* Takes the word off, if a blank follows it. */
static bool take_word(const char **at, const char *word)
{
    const char *start = *at + strspn(*at, BLANKS);
    if (strncasecmp(start, word, strlen(word)) != 0)
        return false;
    *at = start + strlen(word);
    return strspn(*at, BLANKS) > 0;
}

bool influx_query_only_creates_database(const char *query)
{
    const char *at = query;
    if (!take_word(&at, "CREATE") || !take_word(&at, "DATABASE"))
        return false;
    for (bool is_quoted = false; *at && (is_quoted || *at != ';'); at++) {
        is_quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
    return at[strspn(at, ";" BLANKS)] == '\0';
}
