#include "daemon/host/parser/proc.h"

#include <math.h>
#include <stdio.h>

#include "tests/unit/unit.h"

#define assert_absent(value) assert_true(isnan(value))

/* A file that is read every two seconds. */
struct file {
    bool (*parse)(const struct proc_reading *reading);
    struct devices devices;
    struct host_values values;
    unsigned questions; /* about levels */
};

static enum device_level level_of(void *context, struct text name)
{
    ((struct file *)context)->questions++;
    if (text_equal(name, text_of("lo")) || text_equal(name, text_of("sda1")))
        return DEVICE_IGNORED;
    if (text_opens_with(name, "sd") || text_opens_with(name, "en"))
        return DEVICE_HARDWARE;
    return text_opens_with(name, "veth") ? DEVICE_UPLINK : DEVICE_VIRTUAL;
}

static bool parses(struct file *file, const char *text)
{
    host_values_clear(&file->values);
    devices_begin(&file->devices, file->devices.read_us + 2000000);
    return file->parse(
        &(struct proc_reading){text_of(text), &file->devices, &file->values, level_of, file});
}

static const double *values_of(struct file *file, const char *text)
{
    assert_true(parses(file, text));
    return file->values.of;
}

#define TWO_CORES "cpu0 1 1 1 1 1 1 1 1 0 0\ncpu1 1 1 1 1 1 1 1 1 0 0\nintr 5 0 0\nctxt 9\n"

TEST(cpu_shares_are_those_since_the_last_reading)
{
    struct file file = {.parse = proc_parse_stat};
    assert_absent(values_of(&file, "cpu  900 0 0 5000 70 0 0 4 0 0\n" TWO_CORES)[HOST_CPU_BUSY]);
    const double *got = values_of(&file, "cpu  950 20 15 5050 100 5 10 24 40 10\n" TWO_CORES);
    assert_double_is(got[HOST_CPU_BUSY], 0.5); /* the guests' 50 are within the user's time */
    assert_double_is(got[HOST_CPU_WAITING], 0.15);
    assert_double_is(got[HOST_CPU_STOLEN], 0.1);
    assert_absent(values_of(&file, "cpu  950 20 15 5050 100 5 10 24\n" TWO_CORES)[HOST_CPU_BUSY]);
    devices_free(&file.devices);
}

TEST(iowait_and_idle_may_go_backwards)
{
    struct file file = {.parse = proc_parse_stat};
    values_of(&file, "cpu  0 0 0 1000 500 0 0 0\n");
    const double *got = values_of(&file, "cpu  25 0 0 1175 400 0 0 0\n");
    assert_double_is(got[HOST_CPU_BUSY], 0.25);
    assert_double_is(got[HOST_CPU_WAITING], 0);
    got = values_of(&file, "cpu  50 0 0 1150 500 0 0 0\n");
    assert_double_is(got[HOST_CPU_BUSY], 0.25);
    assert_double_is(got[HOST_CPU_WAITING], 0.75);
    assert_absent(values_of(&file, "cpu  75 0 0 10 500 0 0 0\n")[HOST_CPU_BUSY]);
    devices_free(&file.devices);
}

TEST(a_core_that_comes_online_gives_no_false_idle_time)
{
    struct file file = {.parse = proc_parse_stat};
    values_of(&file, "cpu  0 0 0 1000 0 0 0 0\ncpu0 0\n");
    assert_absent(values_of(&file, "cpu  100 0 0 900000 0 0 0 0\n" TWO_CORES)[HOST_CPU_BUSY]);
    assert_double_is(values_of(&file, "cpu  300 0 0 900000 0 0 0 0\n" TWO_CORES)[HOST_CPU_BUSY], 1);
    devices_free(&file.devices);
}

TEST(load_and_frequency)
{
    struct file file = {.parse = proc_parse_loadavg};
    assert_double_is(values_of(&file, "3.25 1.00 0.50 2/345 6789\n")[HOST_CPU_LOAD], 3.25);
    file.parse = proc_parse_cpuinfo;
    const char *cut_short = "processor\t: 0\ncpu MHz\t\t: 2000.500\n\n"
                            "processor\t: 1\ncpu MHz\t\t: 3000.500\n\ncpu MHz\t\t: 30";
    assert_double_is(values_of(&file, cut_short)[HOST_CPU_MHZ], 2500.5);
    assert_absent(values_of(&file, "processor\t: 0\nBogoMIPS\t: 50.00\n")[HOST_CPU_MHZ]);
}

#define PRESSURE(total)                                                                            \
    "some avg10=0.38 avg60=0.28 avg300=0.14 total=" total "\nfull avg10=0.28 total=7\n"

TEST(pressure_is_a_share_of_the_time)
{
    struct file file = {.parse = proc_parse_io_pressure};
    assert_absent(values_of(&file, PRESSURE("1000000"))[HOST_PRESSURE_IO]);
    assert_double_is(values_of(&file, PRESSURE("1500000"))[HOST_PRESSURE_IO], 0.25);
    assert_double_is(values_of(&file, PRESSURE("3500900"))[HOST_PRESSURE_IO], 1);
    devices_free(&file.devices);
}

TEST(memory_counts_the_cache_as_available)
{
    struct file file = {.parse = proc_parse_meminfo};
    const double *got =
        values_of(&file, "MemTotal:  8000 kB\nMemFree:  100 kB\n"
                         "MemAvailable:  6000 kB\nSwapTotal:  0 kB\nSwapFree: 0 kB");
    assert_double_is(got[HOST_MEMORY_USED], 0.25);
    assert_double_is(got[HOST_MEMORY_AVAILABLE], 6000 * 1024);
    assert_absent(got[HOST_MEMORY_SWAP_USED]);
    got = values_of(&file, "MemTotal: 8000 kB\nSwapTotal: 400 kB\nSwapFree: 100 kB\n");
    assert_absent(got[HOST_MEMORY_USED]);
    assert_double_is(got[HOST_MEMORY_SWAP_USED], 0.75);

    file.parse = proc_parse_vmstat;
    assert_absent(values_of(&file, "pgfault 5\noom_kill 3\n")[HOST_MEMORY_OOM_KILLS]);
    assert_double_is(values_of(&file, "pgfault 9\noom_kill 5\n")[HOST_MEMORY_OOM_KILLS], 2);
    devices_free(&file.devices);
}

#define IDLE " 0 0 0 0 0 0 0 0 0 0 0\n"

TEST(disks_add_their_bytes_and_show_their_worst)
{
    struct file file = {.parse = proc_parse_diskstats};
    const double *got =
        values_of(&file, "8 0 sda" IDLE "8 1 sda1" IDLE "8 16 sdb" IDLE "7 0 loop0" IDLE);
    assert_absent(got[HOST_DISK_READ]);
    const char *busy = "   8       0 sda 600 9 100 300 400 9 200 700 3 1500 9 0 0 0 0 0 0\n"
                       "   8       1 sda1 600 9 100 300 400 9 200 700 3 1999 9\n"
                       "   8      16 sdb 1 0 8 100 1 0 16 400 0 500 500\n"
                       "   7       0 loop0 1 0 100 9000 0 0 0 0 0 2000 9\n";
    got = values_of(&file, busy);
    assert_double_is(got[HOST_DISK_READ], 108 * 512);
    assert_double_is(got[HOST_DISK_WRITTEN], 216 * 512);
    assert_double_is(got[HOST_DISK_BUSY], 0.75);
    assert_double_is(got[HOST_DISK_LATENCY], 0.25);

    got = values_of(&file, busy);
    assert_double_is(got[HOST_DISK_READ], 0);
    assert_double_is(got[HOST_DISK_BUSY], 0);
    assert_absent(got[HOST_DISK_LATENCY]);
    assert_int_equal(file.questions, 4);
    devices_forget_levels(&file.devices);
    values_of(&file, busy);
    assert_int_equal(file.questions, 8);
    devices_free(&file.devices);
}

TEST(a_disk_keeps_its_bytes_when_its_milliseconds_wrap)
{
    struct file file = {.parse = proc_parse_diskstats};
    values_of(&file, "8 0 sda 10 0 10 4294967290 0 0 0 0 0 4294967290 0\n");
    const double *got = values_of(&file, "8 0 sda 20 0 30 5 0 0 0 0 0 5 0\n");
    assert_double_is(got[HOST_DISK_READ], 20 * 512);
    assert_absent(got[HOST_DISK_BUSY]);
    assert_absent(got[HOST_DISK_LATENCY]);
    devices_free(&file.devices);
}

#define NET "Inter-|   Receive  |  Transmit\n face |bytes    packets errs drop|bytes\n"
#define GOT(name, bytes) name ":" #bytes " 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"

TEST(the_network_has_bytes_errors_and_drops)
{
    struct file file = {.parse = proc_parse_net_dev};
    values_of(&file, NET GOT("    lo", 0) GOT("  eno1", 18446744073709550000) GOT(" bond0", 0));
    const double *got = values_of(
        &file, NET GOT("    lo", 99) "  eno1: 18446744073709550001 9 1 2 9 9 9 9 500 9 10 20 9 9 9 "
                                     "9\n" GOT(" bond0", 1));
    assert_double_is(got[HOST_NET_RECEIVED], 1);
    assert_double_is(got[HOST_NET_SENT], 500);
    assert_double_is(got[HOST_NET_ERRORS], 11);
    assert_double_is(got[HOST_NET_DROPS], 22);
    devices_free(&file.devices);
}

TEST(a_host_with_no_hardware_counts_the_best_that_it_has)
{
    struct file file = {.parse = proc_parse_net_dev};
    values_of(&file, NET GOT("lo", 0) GOT("veth0", 0) GOT("tun0", 0));
    const char *tunnelled = NET GOT("lo", 1) GOT("veth0", 110) GOT("tun0", 100);
    assert_double_is(values_of(&file, tunnelled)[HOST_NET_RECEIVED], 110);
    assert_double_is(values_of(&file, NET GOT("lo", 2) GOT("tun0", 107))[HOST_NET_RECEIVED], 7);
    assert_absent(values_of(&file, NET GOT("lo", 3))[HOST_NET_RECEIVED]);
    devices_free(&file.devices);
}

/* Interfaces come, go, are reset and change places, and each gains 1 between readings. */
TEST(no_change_of_devices_makes_a_jump)
{
    enum {
        COUNT = 8
    };
    struct file file = {.parse = proc_parse_net_dev};
    uint64_t seed = 1, counters[COUNT] = {0}; /* 0 while absent */
    for (int reading = 0; reading < 2000; reading++) {
        char text[1024] = NET;
        unsigned first = random_below(&seed, COUNT), steady = 0;
        for (unsigned step = 0; step < COUNT; step++) {
            unsigned i = (first + step) % COUNT, fate = random_below(&seed, 8);
            bool is_steady = counters[i] > 0 && fate > 1;
            steady += is_steady;
            counters[i] = is_steady         ? counters[i] + 1
                          : fate == 0       ? 0
                          : counters[i] > 0 ? counters[i] / 2
                                            : 1 + (random_next(&seed) >> 2);
            if (counters[i] > 0)
                sprintf(text + strlen(text), "en%u: %llu 0 0 0 0 0 0 0 0 0 0 0\n", i,
                        (unsigned long long)counters[i]);
        }
        double received = values_of(&file, text)[HOST_NET_RECEIVED];
        assert_true(steady > 0 ? received == steady : isnan(received));
    }
    devices_free(&file.devices);
}

#define SNMP(segments)                                                                             \
    "Ip: Forwarding\nIp: 2\nTcp: RtoMin MaxConn OutSegs RetransSegs InErrs\nTcp: 200 -1 "          \
    "70 " segments " 4\n"

TEST(retransmits_are_found_by_their_column)
{
    struct file file = {.parse = proc_parse_net_snmp};
    values_of(&file, SNMP("10"));
    assert_double_is(values_of(&file, SNMP("13"))[HOST_NET_RETRANSMITS], 3);
    devices_free(&file.devices);
}

TEST(text_of_another_form_is_refused)
{
    static const struct {
        bool (*parse)(const struct proc_reading *reading);
        const char *text;
    } cases[] = {
        {proc_parse_stat, ""},
        {proc_parse_stat, "cpu  1 2 3 4\n"},
        {proc_parse_stat, "cpu  1 2 3 4 5 6 7 18446744073709551616\n"},
        {proc_parse_loadavg, "nan 1 1\n"},
        {proc_parse_cpuinfo, "cpu MHz : fast\n"},
        {proc_parse_cpu_pressure, "some avg10=0.00\n"},
        {proc_parse_meminfo, "MemTotal: -5 kB\n"},
        {proc_parse_diskstats, "8 0 sda 1 2 3 4\n"},
        {proc_parse_net_dev, GOT("eno1", 5)},
        {proc_parse_net_dev, NET "eno1: 1 2\n"},
        {proc_parse_net_snmp, "Tcp: OutSegs\nTcp: 5\n"},
        {proc_parse_net_snmp, "Tcp: OutSegs RetransSegs\nTcp: 5\n"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct file file = {.parse = cases[i].parse};
        if (parses(&file, cases[i].text))
            fail_msg("took \"%s\"", cases[i].text);
        devices_free(&file.devices);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_shares_are_those_since_the_last_reading),
        cmocka_unit_test(iowait_and_idle_may_go_backwards),
        cmocka_unit_test(a_core_that_comes_online_gives_no_false_idle_time),
        cmocka_unit_test(load_and_frequency),
        cmocka_unit_test(pressure_is_a_share_of_the_time),
        cmocka_unit_test(memory_counts_the_cache_as_available),
        cmocka_unit_test(disks_add_their_bytes_and_show_their_worst),
        cmocka_unit_test(a_disk_keeps_its_bytes_when_its_milliseconds_wrap),
        cmocka_unit_test(the_network_has_bytes_errors_and_drops),
        cmocka_unit_test(a_host_with_no_hardware_counts_the_best_that_it_has),
        cmocka_unit_test(no_change_of_devices_makes_a_jump),
        cmocka_unit_test(retransmits_are_found_by_their_column),
        cmocka_unit_test(text_of_another_form_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
