/* A moment as people read it, for the dates of certificates. */
#pragma once

#include <stdint.h>
#include <time.h>

#define DATE_TEXT_SIZE 48

/* Writes "2027-01-31 12:00:00 UTC", or nothing if the year is out of range. Returns `out`. */
static inline const char *date_format(int64_t unix_seconds, char out[DATE_TEXT_SIZE])
{
    struct tm parts;
    out[0] = '\0';
    if (gmtime_r(&(time_t){unix_seconds}, &parts))
        strftime(out, DATE_TEXT_SIZE, "%F %T UTC", &parts);
    return out;
}
