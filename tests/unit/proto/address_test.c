#include "proto/address.h"
#include "tests/unit/unit.h"

TEST(addresses_read_and_print_back)
{
    const char *const texts[] = {"127.0.0.1:7620", "node-3.example:1", "[::1]:65535"};
    struct address address;
    struct error error;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        assert_true(address_parse(text_of(texts[i]), &address, &error));
        assert_string_equal(address_format(&address, (char[ADDRESS_TEXT_SIZE]){0}), texts[i]);
    }
    assert_string_equal(address.host, "::1");
    assert_int_equal(address.port, 65535);
}

TEST(bad_addresses_name_their_fault)
{
    const char *const cases[][2] = {
        {"", "HOST:PORT"},
        {"node", "HOST:PORT"},
        {":7620", "HOST:PORT"},
        {"::1:7620", "HOST:PORT"},
        {"[::1]", "HOST:PORT"},
        {"[]:1", "HOST:PORT"},
        {"a\033:1", "a\\x1b:1"},
        {"http://a:1", "HOST:PORT"},
        {"a:", "1 to 65535"},
        {"a:0", "1 to 65535"},
        {"a:65536", "1 to 65535"},
        {"a:-1", "1 to 65535"},
        {"a:4294967297", "1 to 65535"},
        {"a:80x", "1 to 65535"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct address address;
        struct error error;
        assert_false(address_parse(text_of(cases[i][0]), &address, &error));
        assert_contains(error.text, cases[i][1]);
    }
}

TEST(the_longest_host_fits)
{
    char text[300];
    struct address address;
    struct error error;
    memset(text, 'a', 256);
    memcpy(text + 256, ":1", 3);
    assert_false(address_parse(text_of(text), &address, &error));
    assert_true(address_parse(text_of(text + 1), &address, &error));
    assert_string_equal(address_format(&address, (char[ADDRESS_TEXT_SIZE]){0}), text + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_read_and_print_back),
        cmocka_unit_test(bad_addresses_name_their_fault),
        cmocka_unit_test(the_longest_host_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
