#include "daemon/config/options.h"
#include "daemon/series/grid.h"
#include "tests/unit/config/fixture.h"

TEST(defaults)
{
    assert_int_equal(run((char *[]){"welfordd", NULL}), CONFIG_RUN);
    assert_string_equal(listen_address()->host, "127.0.0.1");
    assert_int_equal(listen_address()->port, 7620);
    assert_null(config.state_dir);
    assert_int_equal(config.threads, 1);
    assert_int_equal(config.max_connections, 10000);
    assert_ptr_equal(config.fold, fold_choose("auto"));
    assert_string_equal(config.cluster, "default");
    assert_int_equal(config.interval_ms, 1000);
    assert_int_equal(config.stall_timeout_ms, 30000);
    assert_int_equal(config.max_series, 250000);
    assert_int_equal(config.expected_hosts.count, 0);
    assert_false(config.take_over || config.accept_loss);
    assert_string_equal(printed, "");

    char host[256] = "";
    gethostname(host, sizeof host - 1);
    assert_string_equal(config.node, strtok(host, "."));
}

TEST(each_flag_reaches_its_field)
{
    assert_runs("--listen", "[::1]:9", "--http", "off", "--state-dir=/a b", "--node", "n1.rack",
                "--threads", "256", "--max-connections=3", "--fold", "portable", "--cluster",
                "blue", "--interval", "50ms", "--stall-timeout", "2m", "--max-series", "7",
                "--take-over", "--accept-loss");
    assert_string_equal(listen_address()->host, "::1");
    assert_int_equal(listen_address()->port, 9);
    assert_string_equal(config.state_dir, "/a b");
    assert_string_equal(config.node, "n1.rack");
    assert_int_equal(config.threads, 256);
    assert_int_equal(config.max_connections, 3);
    assert_string_equal(config.fold->name, "portable");
    assert_string_equal(config.cluster, "blue");
    assert_int_equal(config.interval_ms, 50);
    assert_int_equal(config.stall_timeout_ms, 120000);
    assert_int_equal(config.max_series, 7);
    assert_true(config.take_over && config.accept_loss);
}

TEST(the_last_flag_counts)
{
    assert_runs("--cluster", "a", "--threads", "2", "--cluster", "b");
    assert_string_equal(config.cluster, "b");
}

TEST(wrong_usage_is_named)
{
    assert_refused("unknown flag \"--treads\"", "--treads", "2");
    assert_refused("unknown flag \"--thread\"", "--thread", "2");
    assert_refused("unknown flag \"--vers\"", "--vers");
    assert_refused("unknown flag \"-threads\"", "-threads", "2");
    assert_refused("unknown flag \"--\"", "--");
    assert_refused("unexpected argument \"stray\"", "--threads", "2", "stray");
    assert_refused("--threads needs a value", "--threads");
    assert_refused("--state-dir needs a value", "--state-dir", "--take-over");
    assert_refused("--state-dir: the value is empty", "--state-dir", "");
    assert_refused("--take-over takes no value", "--take-over=no");
    assert_refused("--accept-loss needs --take-over", "--accept-loss");
}

TEST(wrong_values_are_named)
{
    char *counts[] = {"0", "257", "-1", "1.5", "1,0", "2x", " 2", "0x2", "18446744073709551617"};
    for (size_t i = 0; i < LENGTH(counts); i++)
        assert_refused("from 1 to 256", "--threads", counts[i]);
    assert_refused("--interval: \"soon\"", "--interval", "soon");
    assert_refused("--interval: \"0s\"", "--interval", "0s");
    assert_refused("with a unit", "--stall-timeout", "30");
    assert_refused("99999", "--listen", "127.0.0.1:99999");
    assert_refused("--fold: \"mmx\"", "--fold", "mmx");
    assert_refused("no scheme or port", "--http-host", "stats.example.org:7820");
    assert_refused("only a shell expands", "--state-dir=~/state");
    assert_refused("longer than a path", "--state-dir", padded("/", 4095, ""));
}

TEST(the_archive_reaches_back_an_hour_to_400_days_or_is_off)
{
    assert_runs("--node", "ash");
    assert_int_equal(config.archive_ms, 30 * DAY_MS);
    const struct {
        char *text;
        int64_t hours;
    } good[] = {{"off", 0}, {"OFF", 0}, {"60m", 1}, {"1.5d", 36}, {"1d12h", 36}, {"400d", 9600}};
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_runs("--archive", good[i].text);
        assert_int_equal(config.archive_ms, good[i].hours * HOUR_MS);
    }
    char *outside[] = {"1m", "59m", "401d"}, *wrong[] = {"30", "1M", "4w", "1,5d", "-1d", "never"};
    for (size_t i = 0; i < LENGTH(outside); i++)
        assert_refused("from 1h to 400d", "--archive", outside[i]);
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_refused("with a unit", "--archive", wrong[i]);
    assert_refused("--archive: \"0d\"", "--archive", "0d");
}

TEST(a_size_has_one_meaning_or_is_refused)
{
    assert_runs("--node", "ash");
    assert_int_equal(config.archive_bytes, 10000000000);
    const struct {
        char *text;
        uint64_t bytes;
    } good[] = {{"4096B", 4096},       {"5kB", 5000},          {"10 mb", 10000000},
                {"1.5GB", 1500000000}, {"0.500GB", 500000000}, {"2GiB", 1u << 31},
                {"2G", 1u << 31},      {"3TB", 3000000000000}};
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_runs("--archive-size", good[i].text, "--history-memory", good[i].text);
        assert_int_equal(config.archive_bytes, good[i].bytes);
        assert_int_equal(config.history_bytes, good[i].bytes);
    }
    char *wrong[] = {"0",   "10",    "GB",   "-1GB", "1,5GB", "1..5GB",       "1e3MB",
                     "10%", "10GBx", "nanB", "off",  "1PB",   "99999999999TB"};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        assert_refused("not a size with its unit", "--archive-size", wrong[i]);
        assert_refused("not a size with its unit", "--history-memory", wrong[i]);
    }
    assert_refused("decimal point", "--archive-size", "1.500GB");
    assert_refused("room for nothing", "--archive-size", "0GB");
    assert_runs("--history-memory", "0B");
}

TEST(names_are_safe_in_paths_and_logs)
{
    char *names[] = {".", "..", "../x", "a/b", "-a", "a b", "a\nb", "a\x1b[2J", "\xff", "a*"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        assert_refused("is not a name", "--node", names[i]);
        assert_refused("is not a name", "--cluster", names[i]);
        assert_null(text_fault(text_of(error.text)));
    }
    assert_runs("--node", padded("", 200, ""));
    assert_refused("200 bytes", "--node", padded("", 201, ""));
}

TEST(help_lists_every_option_and_reads_no_file)
{
    assert_int_equal(RUN("--config", "/nonexistent", "-h"), CONFIG_DONE);
    for (const struct config_option *option = config.options.at; option->name; option++) {
        char flag[64];
        snprintf(flag, sizeof flag, "\n  --%s ", option->name);
        assert_contains(printed, flag);
    }
    assert_int_equal(RUN("--version"), CONFIG_DONE);
    assert_string_equal(printed, "welfordd " WELFORD_VERSION "\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(each_flag_reaches_its_field),
        cmocka_unit_test(the_last_flag_counts),
        cmocka_unit_test(wrong_usage_is_named),
        cmocka_unit_test(wrong_values_are_named),
        cmocka_unit_test(the_archive_reaches_back_an_hour_to_400_days_or_is_off),
        cmocka_unit_test(a_size_has_one_meaning_or_is_refused),
        cmocka_unit_test(names_are_safe_in_paths_and_logs),
        cmocka_unit_test(help_lists_every_option_and_reads_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
