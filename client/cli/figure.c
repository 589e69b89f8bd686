#include "client/cli/figure.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define PLAIN_DIGITS 6
#define ESTIMATE_DIGITS 4

static double decade(double value)
{
    return floor(log10(fabs(value)));
}

static const char *format_digits(double value, double digits, char out[FIGURE_SIZE])
{
    if (isnan(value)) {
        snprintf(out, FIGURE_SIZE, "-");
        return out;
    }
    if (fabs(value) < 1e15)
        digits = fmax(digits, decade(fabs(value) + 0.5) + 1);
    /* Past DBL_DIG, printf shows the noise of the binary form. */
    if (digits > DBL_DIG)
        return number_format(value, out);
    snprintf(out, FIGURE_SIZE, "%.*g", (int)fmin(digits, DBL_DIG), value);
    return out;
}

const char *figure_plain(double value, char out[FIGURE_SIZE])
{
    return format_digits(value, PLAIN_DIGITS, out);
}

const char *figure_within(double value, double spread, char out[FIGURE_SIZE])
{
    return format_digits(value, fmax(PLAIN_DIGITS, decade(value) - decade(spread) + 4), out);
}

const char *figure_estimate(double value, char out[FIGURE_SIZE])
{
    return format_digits(value, ESTIMATE_DIGITS, out);
}

const char *figure_seconds(double seconds, char out[FIGURE_SIZE])
{
    double whole = round(seconds), minutes = floor(whole / 60), hours = floor(minutes / 60);
    if (seconds < 999.5e-6)
        snprintf(out, FIGURE_SIZE, "%.0f us", seconds * 1e6);
    else if (seconds < 0.9995)
        snprintf(out, FIGURE_SIZE, "%.0f ms", seconds * 1e3);
    else if (minutes < 1)
        snprintf(out, FIGURE_SIZE, "%.3g s", seconds);
    else if (hours < 1)
        snprintf(out, FIGURE_SIZE, "%.0f min %.0f s", minutes, fmod(whole, 60));
    else if (hours < 24)
        snprintf(out, FIGURE_SIZE, "%.0f h %.0f min", hours, fmod(minutes, 60));
    else
        snprintf(out, FIGURE_SIZE, "%.0f d %.0f h", floor(hours / 24), fmod(hours, 24));
    return out;
}

const char *figure_share(double share, char out[FIGURE_SIZE])
{
    if (share > 0.999 && share < 1)
        snprintf(out, FIGURE_SIZE, "over 99.9%%");
    else if (share > 0 && share < 0.001)
        snprintf(out, FIGURE_SIZE, "under 0.1%%");
    else
        snprintf(out, FIGURE_SIZE, "%g%%", round(1000 * share) / 10);
    return out;
}

const char *figure_epoch(uint64_t epoch, char out[FIGURE_SIZE])
{
    uint32_t restarts = (uint32_t)(epoch >> 32);
    int used = snprintf(out, FIGURE_SIZE, "%" PRIu32, (uint32_t)epoch);
    if (restarts > 0)
        snprintf(out + used, FIGURE_SIZE - (size_t)used, " (%" PRIu32 " restart%s)", restarts,
                 restarts == 1 ? "" : "s");
    return out;
}

const char *figure_bytes(double bytes, char out[FIGURE_SIZE])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        bytes /= 1024;
    snprintf(out, FIGURE_SIZE, "%.*f %s", unit > 0, bytes, units[unit]);
    return out;
}
