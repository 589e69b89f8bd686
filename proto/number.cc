#include "proto/number.h"

#include <charconv>
#include <cmath>

#include <fast_float/fast_float.h>

const char *number_scan(const char *begin, const char *end, double *value)
{
    if (end - begin > 1 && begin[0] == '+' && begin[1] != '-')
        begin++;
    auto result = fast_float::from_chars(begin, end, *value);
    return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

bool number_parse(const char *text, size_t size, double *value)
{
    return size > 0 && number_scan(text, text + size, value) == text + size;
}

bool number_parse_whole(const char *text, size_t size, uint64_t least, uint64_t most,
                        uint64_t *value)
{
    double number;
    if (!number_parse(text, size, &number) || number != std::floor(number) ||
        number < static_cast<double>(least) || number > static_cast<double>(most))
        return false;
    *value = static_cast<uint64_t>(number);
    return true;
}

const char *number_format(double value, char out[NUMBER_TEXT_SIZE])
{
    char *end = out + NUMBER_TEXT_SIZE - 1;
    bool whole = std::fabs(value) <= 0x1p53 && value == std::trunc(value);
    auto result = whole ? std::to_chars(out, end, value, std::chars_format::fixed)
                        : std::to_chars(out, end, value);
    *result.ptr = '\0';
    return out;
}
