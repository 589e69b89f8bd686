#include "tests/unit/config/fixture.h"

/* The hosts that `text` names, each with a space after it. */
static const char *hosts_in(const char *text)
{
    static char joined[256];
    assert_runs("--node", "self", "--hostfile", file_of(text));
    size_t size = 0, count = 0;
    for (char **host = config.expected_hosts.at; *host; host++, count++)
        size += (size_t)snprintf(joined + size, sizeof joined - size, "%s ", *host);
    assert_int_equal(count, config.expected_hosts.count);
    return joined;
}

TEST(open_mpis_syntax)
{
    const char *texts[] = {
        "a\nb\n",
        "a slots=4 max_slots=8\nb\tslots = 2 port=22",
        "\xEF\xBB\xBF# ours\r\n\r\n  a  \r\nb# c\r\n",
        "a // c\n/* d\ne # */ b /* f */ slots=1\n",
        "me@a.example.org\nb username=me\na\nb.example.org\n",
        "c\na\n^c.example.org\n^d\nd\nb\ne slots=0\n",
        padded("a #", 20000, "\nb"),
    };
    for (size_t i = 0; i < LENGTH(texts); i++)
        assert_string_equal(hosts_in(texts[i]), "a b ");
}

TEST(addresses_stay_whole)
{
    assert_string_equal(
        hosts_in("10.0.0.1 slots=2\nme@10.0.0.2\nfd00::1\n::ffff:10.0.0.3\n10.a.org"),
        "10.0.0.1 10.0.0.2 fd00::1 ::ffff:10.0.0.3 10 ");
}

TEST(localhost_is_this_node)
{
    assert_string_equal(hosts_in("localhost slots=4\na\n127.0.0.1\n::1\nself"), "self a ");
}

TEST(a_mistake_names_its_file_and_line)
{
    const char *cases[][2] = {
        {"a\nb c", "one host a line"},
        {"a\nb 4", "one host a line"},
        {"a\nb,c", "\"b,c\""},
        {"a\nb:4", "HOST slots=N"},
        {"a\nnode[1-4]", "\"node[1-4]\""},
        {"a\n../b", "\"../b\""},
        {"a\nme@", "from 1 to 200"},
        {"a\nb\x1b", "b\\x1"},
        {"a\n10.0.0.256", "IP address"},
        {"a\n10.0.1", "IP address"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_refused(FILE_PATH ":2: ", "--hostfile", file_of(cases[i][0]));
        assert_contains(error.text, cases[i][1]);
    }
    assert_refused("names no host", "--hostfile", file_of("# none\n"));
    assert_refused("never closed", "--hostfile", file_of("a\n/* b\nc\n"));
    assert_refused("UTF-16", "--hostfile", file_of_bytes("\xFF\xFEx\0", 4));
}

TEST(only_the_root_needs_the_file)
{
    setenv("OMPI_COMM_WORLD_RANK", "1", 1);
    assert_runs("--hostfile", "/nonexistent");
    setenv("OMPI_COMM_WORLD_RANK", "0", 1);
    assert_refused("/nonexistent: No such file", "--hostfile", "/nonexistent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_mpis_syntax),
        cmocka_unit_test(addresses_stay_whole),
        cmocka_unit_test(localhost_is_this_node),
        cmocka_unit_test(a_mistake_names_its_file_and_line),
        cmocka_unit_test(only_the_root_needs_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
