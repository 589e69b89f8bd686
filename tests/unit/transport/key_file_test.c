/* The tree's key file: what it may hold, and how a lasting node follows it. */
#include "daemon/transport/key_file.h"

#include "daemon/base/system.h"
#include "tests/unit/config/fixture.h"

#define TOKEN "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
#define OTHER "ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100"

static struct tree_key key_of(const char *text)
{
    struct tree_key key;
    if (!tree_key_read(file_of(text), &key, &error))
        fail_msg("%s", error.text);
    return key;
}

TEST(the_key_does_not_depend_on_how_the_file_was_saved)
{
    struct tree_key clean = key_of(TOKEN "\n");
    /* From `printf 'welford tree fingerprint' | openssl dgst -sha256 -hmac TOKEN`. */
    assert_string_equal(clean.fingerprint, "d84c00095a6d97c4");
    const char *texts[] = {TOKEN, "\xef\xbb\xbf" TOKEN "\r\n", "\n \t" TOKEN " \r\r\n",
                           "# made in May\n" TOKEN};
    for (size_t i = 0; i < LENGTH(texts); i++) {
        struct tree_key key = key_of(texts[i]);
        assert_memory_equal(&key, &clean, sizeof key);
    }
    struct tree_key other = key_of(OTHER);
    assert_memory_not_equal(other.secret, clean.secret, sizeof clean.secret);
}

TEST(a_bad_file_is_refused_and_not_quoted)
{
    const char *cases[][2] = {{"", "has no token"},
                              {"00112233", "too short"},
                              {TOKEN "\n" OTHER, ":2: the file must hold one token"},
                              {"admin " TOKEN, "byte 6"}};
    struct tree_key key;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_false(tree_key_read(file_of(cases[i][0]), &key, &error));
        assert_contains(error.text, "--tree-key: " FILE_PATH);
        assert_contains(error.text, cases[i][1]);
        assert_null(strstr(error.text, "00112233"));
    }
    assert_false(tree_key_read(TOKEN, &key, &error));
    assert_contains(error.text, "looks like a token");
    assert_null(strstr(error.text, "00112233"));
}

/* A busy machine can make a read take longer than the caller waits. */
static void await_key(struct key_file *file, const char *fingerprint)
{
    int64_t deadline_us = clock_monotonic_us() + 60000000;
    while (strcmp(key_file_last(file).key.fingerprint, fingerprint) != 0) {
        assert_true(clock_monotonic_us() < deadline_us);
        usleep(10000);
    }
}

TEST(a_changed_file_is_noticed_and_a_bad_one_gives_no_key)
{
    struct tree_key other = key_of(OTHER), first = key_of(TOKEN);
    struct key_file *file = key_file_open(FILE_PATH);
    await_key(file, first.fingerprint);
    file_of(OTHER);
    await_key(file, other.fingerprint);
    file_of("");
    await_key(file, "");
    struct key_reading reading = key_file_read(file);
    assert_contains(reading.error.text, "has no token");
    key_file_close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_key_does_not_depend_on_how_the_file_was_saved),
        cmocka_unit_test(a_bad_file_is_refused_and_not_quoted),
        cmocka_unit_test(a_changed_file_is_noticed_and_a_bad_one_gives_no_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
