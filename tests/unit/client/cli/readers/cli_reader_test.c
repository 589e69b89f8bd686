#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/readers/reader.h"
#include "proto/number.h"
#include "tests/unit/unit.h"

#define LITERAL(bytes) ((struct text){bytes, sizeof(bytes) - 1})

static bool log_f64(void *log, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(log, "%s ", number_format(values[i], (char[NUMBER_TEXT_SIZE]){0}));
    return true;
}

static bool log_f32(void *log, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        log_f64(log, &(double){values[i]}, 1);
    return true;
}

static bool log_named(void *log, const char *name, const char *const *tags, double value)
{
    fputs(name, log);
    for (; *tags; tags++)
        fprintf(log, ",%s", *tags);
    fputc(':', log);
    return log_f64(log, &value, 1);
}

static bool log_invalid(void *log, const struct error *error, bool fatal)
{
    fprintf(log, "<%s%s> ", fatal ? "fatal " : "", error->text);
    return true;
}

/* Returns a string to free. Each chunk has an allocation of its own, for the sanitizer. */
static char *read_in_chunks(reader_format_fn *format, struct text input, size_t chunk)
{
    char *text;
    size_t size, taken = 0, given = 0;
    FILE *log = open_memstream(&text, &size);
    struct reader_sink sink = {log_f64, log_f32, log_named, log_invalid, .context = log};
    struct reader reader = {.sink = &sink};
    for (bool at_end = false; !at_end && !reader.stopped;) {
        at_end = given == input.size;
        given += chunk < input.size - given ? chunk : input.size - given;
        char *copy = malloc(given > taken ? given - taken : 1);
        memcpy(copy, input.data + taken, given - taken);
        taken += format(&reader, (struct text){copy, given - taken}, at_end);
        free(copy);
        assert_true(reader.stopped || given - taken <= (at_end ? 0 : READER_MAX_BYTES));
    }
    fclose(log);
    return text;
}

/* What the sink saw, which must not depend on where the chunks end. Valid until the next call. */
static const char *transcript(reader_format_fn *format, struct text input)
{
    static char *whole;
    free(whole);
    whole = read_in_chunks(format, input, SIZE_MAX);
    for (size_t chunk = 1 + input.size / 100; chunk < input.size; chunk += 1 + chunk / 4) {
        char *cut = read_in_chunks(format, input, chunk);
        assert_string_equal(cut, whole);
        free(cut);
    }
    return whole;
}

TEST(values_are_read_as_people_save_them)
{
    const char *const texts[] = {
        "1.5 -20 300",
        "\ufeff1.5\r\n-20\r\n300\r\n",
        "1.5\r-20\r300\r\x1a",
        "\n\n \t+1.5\t\t-2e1 \f\n3E+2",
        "# 7 8\n1.5 # 9\r-20#x\n300\n#",
        "1.5\xc2\xa0\n\xef\xbb\xbf−20\n\xc2\xa0\n300",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_string_equal(transcript(reader_values, text_of(texts[i])), "1.5 -20 300 ");
}

TEST(a_bad_value_names_its_line_and_spares_the_rest)
{
    assert_string_equal(transcript(reader_values, text_of("1\r\n\r\n2 x 3\r\rnan\n# c\n1e999 4")),
                        "1 2 <line 3: \"x\" is not a number> 3 "
                        "<line 5: NaN is not a finite number> "
                        "<line 7: 1e999 is past the limit of 1e100 on a value> 4 ");
}

TEST(a_spreadsheets_error_is_no_comment)
{
    assert_string_equal(transcript(reader_values, text_of("1\n#DIV/0!\t2 #DIVIDED 3\n#N")),
                        "1 <line 2: #DIV/0! is a spreadsheet's error, not a number> 2 ");
}

TEST(a_message_says_why)
{
    const char *const cases[][2] = {
        {"1,5", "decimal comma"},
        {"1.234,5", "decimal comma"},
        {"1,234", "could be"},
        {"1,234.5", "thousands"},
        {"1.234.567", "thousands"},
        {"1'234", "thousands"},
        {"1\xe2\x80\xaf"
         "234",
         "thousands"},
        {"1,2,3", "blanks between"},
        {"1;2", "semicolons"},
        {"5ms", "no unit"},
        {"\"5\"", "quotes"},
        {"-inf", "not a finite"},
        {"1e101", "limit of 1e100"},
        {"−-5", "not a number"},
        {"\033[2J", "\\x1b[2J"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *seen = transcript(reader_values, text_of(cases[i][0]));
        assert_contains(seen, cases[i][1]);
        assert_int_equal(seen[0], '<');
    }
}

TEST(what_is_not_text_stops_the_reader)
{
    const struct text inputs[] = {LITERAL("\xff\xfe"
                                          "1\0\n\0 7"),
                                  LITERAL("\xfe\xff\0"
                                          "1\0\n 7"),
                                  LITERAL("1\0\n\0 7")};
    for (size_t i = 0; i < 2 * sizeof inputs / sizeof *inputs; i++) {
        const char *seen = transcript(i % 2 ? reader_values : reader_lines, inputs[i / 2]);
        assert_contains(seen, "<fatal line 1: ");
        assert_contains(seen, "UTF-16");
        assert_string_equal(strchr(seen, '>'), "> ");
    }
    assert_string_equal(transcript(reader_values, LITERAL("1\n\0\n2")),
                        "1 <line 2: \"\\x00\" is not a number> 2 ");
}

TEST(prometheus_text_stops_the_reader_and_its_look_alikes_do_not)
{
    reader_format_fn *formats[] = {reader_values, reader_lines};
    for (size_t i = 0; i < 2; i++) {
        const char *said = transcript(formats[i], text_of("# HELP a A.\n# TYPE a counter\na 1\n"));
        assert_contains(said, "<fatal line 2: this is Prometheus'");
        said = transcript(formats[i], text_of("a:b{c=\"d e\"} 1\n"));
        assert_contains(said, "<fatal line 1: this is Prometheus'");
    }
    assert_string_equal(transcript(reader_lines, text_of("# TYPE of run\n/a/{id} 1\nb{c=d} 2\n")),
                        "/a/{id}:1 b{c=d}:2 ");
}

TEST(lines_name_their_series)
{
    assert_string_equal(
        transcript(reader_lines,
                   text_of("\xef\xbb\xbf# c\r\n a\t+1  k=#f j=\r\n\r\nb#2 -2 # c\rc 3")),
        "a,k=#f,j=:1 b#2:-2 c:3 ");
    const char *const cases[][2] = {
        {"a", "NAME VALUE"},    {"5", "name the series"},      {"a 1,5", "decimal comma"},
        {"a 1 2", "not a tag"}, {"a 1 k=1 k=2", "two values"}, {"\xe9 1", "UTF-8"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(transcript(reader_lines, text_of(cases[i][0])), cases[i][1]);
}

TEST(only_a_word_or_a_named_line_has_a_limit)
{
    static char text[3 * READER_MAX_BYTES];
    memset(text, '0', sizeof text);
    memcpy(text + sizeof text - 8, " 1\nx 2", 7);
    const char *seen = transcript(reader_values, text_of(text));
    assert_contains(seen, "limit of 65536 bytes> 1 <line 2: \"x\" is not a number> 2 ");
    assert_contains(transcript(reader_lines, text_of(text)), "limit of 65536 bytes> x:2 ");
    text[0] = '#';
    assert_string_equal(transcript(reader_lines, text_of(text)), "x:2 ");
}

TEST(a_bad_raw_value_is_found_at_every_position)
{
    const double bad[] = {NAN, -INFINITY, nextafter(1e100, INFINITY), -NAN};
    for (size_t at = 0; at < 140; at++) {
        double wide[140] = {1e100, -1e100};
        float narrow[140] = {FLT_MAX, -FLT_MAX};
        char position[64];
        wide[at] = bad[at % 4];
        narrow[at] = at % 3 ? NAN : -INFINITY;
        snprintf(position, sizeof position, "<value %zu, at byte %zu: ", at + 1, at * 8);
        assert_contains(transcript(reader_f64, (struct text){(char *)wide, sizeof wide}), position);
        snprintf(position, sizeof position, "<value %zu, at byte %zu: ", at + 1, at * 4);
        assert_contains(transcript(reader_f32, (struct text){(char *)narrow, sizeof narrow}),
                        position);
    }
}

TEST(a_cut_off_raw_value_is_reported)
{
    const double values[] = {1.5, -2, 3};
    assert_string_equal(transcript(reader_f64, (struct text){(const char *)values, 19}),
                        "1.5 -2 <value 3, at byte 16: it is cut off after 3 of its 8 bytes> ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_people_save_them),
        cmocka_unit_test(a_bad_value_names_its_line_and_spares_the_rest),
        cmocka_unit_test(a_spreadsheets_error_is_no_comment),
        cmocka_unit_test(a_message_says_why),
        cmocka_unit_test(what_is_not_text_stops_the_reader),
        cmocka_unit_test(prometheus_text_stops_the_reader_and_its_look_alikes_do_not),
        cmocka_unit_test(lines_name_their_series),
        cmocka_unit_test(only_a_word_or_a_named_line_has_a_limit),
        cmocka_unit_test(a_bad_raw_value_is_found_at_every_position),
        cmocka_unit_test(a_cut_off_raw_value_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
