#include "daemon/config/lines.h"
#include "tests/unit/config/fixture.h"

TEST(files_as_people_save_them_give_the_same_settings)
{
    const char *texts[] = {
        "cluster = blue\nmax-series = 9\n",
        "\xEF\xBB\xBF# saved on Windows\r\n\r\ncluster=blue\r\nmax-series\t=\t9 ",
        "cluster = blue\rmax-series = 9\r",
        "cluster = blue\n\xEF\xBB\xBFmax-series = 9\n",
        "  cluster = blue\n\t\tmax-series = 9\n \n",
        "; ours\ncluster = blue # not red\n  # threads = x\nmax-series = 9\t; few\n",
        "# caf\xE9\ncluster = \"blue\" # \"red\"\nmax-series = '9'\n",
        "--cluster=blue\n--max-series = 9\n",
        "Cluster = blue\nMAX_SERIES=9\n",
        "[welfordd] # ours\ncluster: blue\nmax_series: 9\n",
        padded("# ", 20000, " = 1\ncluster = blue\nmax-series = 9\n"),
    };
    for (size_t i = 0; i < LENGTH(texts); i++) {
        assert_runs("--config", file_of(texts[i]));
        assert_string_equal(config.cluster, "blue");
        assert_int_equal(config.max_series, 9);
    }
}

TEST(values_keep_what_only_looks_like_syntax)
{
    const char *cases[][2] = {
        {"state-dir = /a#b;c=d:e", "/a#b;c=d:e"},
        {"state-dir = /my state # ours", "/my state"},
        {"state-dir = \"/run #2 ; b\" # ours", "/run #2 ; b"},
        {"state-dir = /it's", "/it's"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_runs("--config", file_of(cases[i][0]));
        assert_string_equal(config.state_dir, cases[i][1]);
    }
}

TEST(a_long_line_is_read_whole_or_refused)
{
    assert_runs("--config", file_of(padded("state-dir = /", 4000, "\n")));
    assert_int_equal(strlen(config.state_dir), 4001);
    assert_runs("--config", file_of(padded("threads = 2 #", 8192 - 13, "\n")));
    assert_int_equal(config.threads, 2);
    assert_refused(FILE_PATH ":1: the line is over 8192 bytes", "--config",
                   file_of(padded("threads = 2 #", 8192 - 12, "\n")));
}

TEST(a_flag_overrides_the_file_wherever_it_stands)
{
    assert_runs("--threads", "3", "--config", file_of("threads=2\nfold=mmx\ncluster=blue"),
                "--fold", "portable");
    assert_int_equal(config.threads, 3);
    assert_string_equal(config.fold->name, "portable");
    assert_string_equal(config.cluster, "blue");
}

TEST(a_mistake_names_its_file_and_line)
{
    const char *cases[][2] = {
        {"treads = 2", "unknown key \"treads\""},
        {"thread = 2", "unknown key \"thread\""},
        {"threads = many", "threads: \"many\""},
        {"threads", "expected KEY = VALUE"},
        {"--threads 2", "expected KEY = VALUE"},
        {"listen 127.0.0.1:7620", "expected KEY = VALUE"},
        {"threads =", "the value is empty"},
        {"state-dir = # none", "the value is empty"},
        {"state-dir = \"/a", "quotes"},
        {"state-dir = \"/a\"/b", "quotes"},
        {"state-dir = ~/state", "only a shell expands"},
        {"state-dir = /caf\xE9", "UTF-8"},
        {"state-dir = \u201c/a\u201d", "typographic quote"},
        {"state-dir =\u00a0/a", "no-break space"},
        {"threads\u00a0= 2", "no-break space"},
        {"cluster = red", "already set on line 2"},
        {"[other]", "[other]"},
        {"take-over = on", "for one start"},
        {"--accept-loss", "for one start"},
        {"config = other.conf", "cannot include"},
        {"help = on", "an action"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "# ours\r\ncluster = blue\n\r\n%s\n", cases[i][0]);
        assert_refused(FILE_PATH ":4: ", "--config", file_of(text));
        assert_contains(error.text, cases[i][1]);
    }
}

TEST(what_is_not_a_small_text_file_is_refused)
{
    assert_refused("/nonexistent.conf: No such file", "--config", "/nonexistent.conf");
    assert_refused("Is a directory", "--config", "/");
    assert_refused(FILE_PATH ":1: a NUL byte, so the file is UTF-16", "--config",
                   file_of_bytes("\xFF\xFE#\0\n\0", 6));
    assert_refused(FILE_PATH ":2: a NUL", "--config", file_of_bytes("#\nthreads=2\0005", 13));
    assert_int_equal(ftruncate(FILE_DESCRIPTOR, LINES_MAX_BYTES + 1), 0);
    assert_refused("over 4 MiB", "--config", FILE_PATH);
}

TEST(check_config_prints_a_file_that_means_the_same)
{
    char *path = file_of("state-dir = '/a \"#1\"'\nthreads = 2\n");
    assert_int_equal(RUN("--config", path, "--threads", "3", "--take-over", "--check-config"),
                     CONFIG_DONE);
    assert_contains(printed, "\ninterval = 1s\n");
    assert_runs("--config", file_of(printed));
    assert_string_equal(config.state_dir, "/a \"#1\"");
    assert_int_equal(config.threads, 3);
    assert_refused("threads", "--check-config", "--config", file_of("threads = 0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_as_people_save_them_give_the_same_settings),
        cmocka_unit_test(values_keep_what_only_looks_like_syntax),
        cmocka_unit_test(a_long_line_is_read_whole_or_refused),
        cmocka_unit_test(a_flag_overrides_the_file_wherever_it_stands),
        cmocka_unit_test(a_mistake_names_its_file_and_line),
        cmocka_unit_test(what_is_not_a_small_text_file_is_refused),
        cmocka_unit_test(check_config_prints_a_file_that_means_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
