/* What a reload reads, and what hosts compare. */
#include "daemon/config/warning.h"
#include "tests/unit/config/fixture.h"

#define A "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define B "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

static const tokens_t *tokens_in(const char *text)
{
    assert_runs("--tokens", file_of(text));
    return &config.tokens;
}

TEST(the_digest_follows_tokens_and_roles_and_not_how_they_are_written)
{
    uint32_t digest = tokens_digest(tokens_in("read,push " A "\nadmin " B));
    assert_int_equal(tokens_digest(tokens_in("# ours\r\nADMIN: " B "\r\npush " A "\nread " B
                                             "\nread=" A " # c")),
                     digest);
    const char *others[] = {"read " A "\nadmin " B, "read,push " B "\nadmin " A, "admin " B};
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_int_not_equal(tokens_digest(tokens_in(others[i])), digest);
}

TEST(a_grant_takes_its_tokens_new_roles)
{
    struct grant grant;
    assert_true(tokens_identify(tokens_in("admin " A), text_of(A), &grant, &error));
    assert_true(tokens_renew(tokens_in("push " B "\nread " A), &grant, &error));
    assert_int_equal(grant.roles, ROLE_READ);
    assert_false(tokens_renew(tokens_in("admin " B), &grant, &error));
    assert_int_equal(grant.roles, 0);
    assert_int_equal(error.reason, REASON(UNAUTHENTICATED));
}

static const char *warning_in(const char *path)
{
    static char text[WARNING_SIZE];
    warning_read(path, text);
    return text;
}

TEST(a_warning_is_one_short_and_safe_line)
{
    assert_string_equal(warning_in("/nonexistent"), "");
    assert_string_equal(warning_in(file_of(" \r\n\n")), "");
    assert_string_equal(warning_in(file_of("\xEF\xBB\xBFno\r\n  nft\a\xff\n")), "no nft\\x07\\xff");
    assert_contains(warning_in(file_of(padded("", 20000, "y"))), "xxx...");
    assert_contains(warning_in("/"), "--warnings: /: Is a directory");
}

/* Returns NULL if hosts do not compare the setting. */
static const char *compared(const char *name)
{
    for (size_t i = 0; i < config.compared.count; i++)
        if (strcmp(config.compared.at[i]->name, name) == 0)
            return config.compared.at[i]->value;
    return NULL;
}

TEST(settings_are_compared_by_their_meaning)
{
    assert_runs("--node", "ash", "--interval", "60s", "--history", "2x1000ms,3x60s", "--expire",
                "off", "--listen", "127.0.0.2:1", "--state-dir", "/var/ash", "--threads", "3",
                "--threads", "2");
    const char *expected[][2] = {{"interval", "1m"},  {"history", "2x1s,3x1m"},
                                 {"expire", "never"}, {"listen", "on"},
                                 {"statsd", "off"},   {"state-dir", "set"},
                                 {"threads", "2"},    {"tag-by-node", "not set"}};
    for (size_t i = 0; i < LENGTH(expected); i++)
        assert_string_equal(compared(expected[i][0]), expected[i][1]);
    assert_null(compared("node"));
}

TEST(long_values_that_differ_only_at_the_end_still_differ)
{
    char first[VALUE_TEXT_SIZE];
    assert_runs("--tag-by-node", padded("", 200, "a"));
    stpcpy(first, compared("tag-by-node"));
    assert_runs("--tag-by-node", padded("", 200, "b"));
    assert_string_not_equal(compared("tag-by-node"), first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_digest_follows_tokens_and_roles_and_not_how_they_are_written),
        cmocka_unit_test(a_grant_takes_its_tokens_new_roles),
        cmocka_unit_test(a_warning_is_one_short_and_safe_line),
        cmocka_unit_test(settings_are_compared_by_their_meaning),
        cmocka_unit_test(long_values_that_differ_only_at_the_end_still_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
