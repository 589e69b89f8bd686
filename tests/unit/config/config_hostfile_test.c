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

TEST(ranges_as_slurm_writes_them)
{
    const char *cases[][2] = {
        {"gpu[008-011]", "gpu008 gpu009 gpu010 gpu011 "},
        {"gpu[1-3,7,09-10]", "gpu1 gpu2 gpu3 gpu7 gpu09 gpu10 "},
        {"n[9-10]b\nm[0-0],k[099-100]", "n9b n10b m0 k099 k100 "},
        {"rack[1-2]-n[01-02]", "rack1-n01 rack1-n02 rack2-n01 rack2-n02 "},
        {"login,n[1-2].example.org slots=4\nn2", "login n1 n2 "},
        {"n[1-6]\n^n[2-4,6]\nm[1-2] slots=0", "n1 n5 "},
        {"10.0.[0-1].7\nfd00::[1-2]", "10.0.0.7 10.0.1.7 fd00::1 fd00::2 "},
        {"[fd00::1]\nme@[fd00::2] port=22", "fd00::1 fd00::2 "},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_string_equal(hosts_in(cases[i][0]), cases[i][1]);
}

TEST(each_host_of_a_range_has_the_lines_login)
{
    RUN("--check-config", "--hostfile", file_of("me@n[09-10].example.org,m port=2222 slots=2"));
    assert_contains(printed, "# expects n09 at me@n09.example.org port 2222\n"
                             "# expects n10 at me@n10.example.org port 2222\n"
                             "# expects m at me@m port 2222\n");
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
        {"a\nb,,c", "from 1 to 200"},
        {"a\nb,me@c", "one user"},
        {"a\nb:4", "HOST slots=N"},
        {"a\nn[4-1]", "\"n[4-1]\": the range from 4 to 1 runs backwards"},
        {"a\nn[1-4", "not closed"},
        {"a\nn[1, 4]", "no spaces"},
        {"a\nn1-4]", "\"n1-4]\" is not a name"},
        {"a\nn[]", "as in [01-16]"},
        {"a\nn[1-]", "as in [01-16]"},
        {"a\nn[1,]", "as in [01-16]"},
        {"a\nn[a-d]", "as in [01-16]"},
        {"a\nn[1:4]", "as in [01-16]"},
        {"a\nn[1..4]", "as in [01-16]"},
        {"a\nn[[1-2]]", "as in [01-16]"},
        {"a\nn[1-99999999999999999999]", "up to 9 digits"},
        {"a\nn[1-010]", "same number of digits"},
        {"a\nn.rack[1-2].org", "without their domain"},
        {"a\n10.0.0.[255-256]", "\"10.0.0.256\" is not an IP address"},
        {"a\nn[1-999999999]", "at most 20000 hosts"},
        {"a\nn[1-200]-[1-101]", "at most 20000 hosts"},
        {padded("a\n", 200, "[1-2]"), "at most 200 bytes"},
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
        cmocka_unit_test(ranges_as_slurm_writes_them),
        cmocka_unit_test(each_host_of_a_range_has_the_lines_login),
        cmocka_unit_test(localhost_is_this_node),
        cmocka_unit_test(a_mistake_names_its_file_and_line),
        cmocka_unit_test(only_the_root_needs_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
