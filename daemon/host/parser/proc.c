#include "daemon/host/parser/proc.h"

#include <math.h>

#include "daemon/host/parser/words.h"
#include "proto/number.h"

#define SECTOR_BYTES 512 /* in diskstats, whatever the disk's own */

/* For a file with a single counter. */
static double gain_of(const struct proc_reading *reading, uint64_t counter)
{
    return devices_note(reading->devices, text_of(""), &counter, 1)->gains[0];
}

/* The kernel's clock and ours are not read at one instant, so a share can come out above 1. */
static double share_of_time(const struct proc_reading *reading, double seconds)
{
    double share = seconds / reading->devices->seconds;
    return share > 1 ? 1 : share;
}

static bool find_number(struct text text, const char *prefix, uint64_t *number)
{
    struct text line;
    return words_find_line(&text, prefix, &line) && words_take_number(&line, number);
}

static bool take_decimal(struct text *rest, double *value)
{
    struct text word = words_take(rest);
    return number_parse(word.data, word.size, value) && *value >= 0 && *value < 1e9;
}

/* ---- CPU ---- */

bool proc_parse_stat(const struct proc_reading *reading)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        IRQ,
        SOFTIRQ,
        STEAL,
        COLUMNS
    };
    struct text rest = reading->text, line;
    uint64_t ticks[COLUMNS], cores = 0;
    if (!words_find_line(&rest, "cpu ", &line) || !words_take_numbers(&line, ticks, COLUMNS))
        return false;
    while (words_take_until(&rest, '\n', &line) && text_opens_with(line, "cpu"))
        cores++;

    /* The kernel moves time between idle and iowait after the fact, so only their sum is steady.
     * USER and NICE include the time of guests. */
    uint64_t counters[] = {ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ],
                           ticks[IDLE] + ticks[IOWAIT], ticks[IOWAIT], ticks[STEAL]};
    /* The idle time jumps when a core goes offline or returns, so that makes it a new device. */
    struct text name = {(const char *)&cores, sizeof cores};
    const double *gains = devices_note(reading->devices, name, counters, LENGTH(counters))->gains;
    double busy = gains[0], idle = gains[1], waiting = fmax(gains[2], 0);
    double stolen = fmax(gains[3], 0), all = busy + idle + stolen;
    if (all > 0) {
        reading->values->of[HOST_CPU_BUSY] = busy / all;
        reading->values->of[HOST_CPU_WAITING] = fmin(waiting, idle) / all;
        reading->values->of[HOST_CPU_STOLEN] = stolen / all;
    }
    return true;
}

bool proc_parse_loadavg(const struct proc_reading *reading)
{
    struct text rest = reading->text;
    return take_decimal(&rest, &reading->values->of[HOST_CPU_LOAD]);
}

/* The text may be only the start of the file, so a last line with no end is left out. */
bool proc_parse_cpuinfo(const struct proc_reading *reading)
{
    struct text rest = reading->text, line, label;
    double sum = 0, cores = 0, mhz;
    while (words_find_line(&rest, "cpu MHz", &line) && line.data + line.size != rest.data) {
        if (!words_take_until(&line, ':', &label) || !take_decimal(&line, &mhz))
            return false;
        sum += mhz;
        cores += mhz > 0;
    }
    if (cores > 0)
        reading->values->of[HOST_CPU_MHZ] = sum / cores;
    return true;
}

/* ---- Pressure ---- */

static bool parse_pressure(const struct proc_reading *reading, enum host_metric metric)
{
    struct text rest = reading->text, line, label;
    if (!words_find_line(&rest, "some ", &line))
        return false;
    for (struct text word; (word = words_take(&line)).size > 0;) {
        uint64_t stalled_us;
        if (words_take_until(&word, '=', &label) && text_equal(label, text_of("total")) &&
            words_take_number(&word, &stalled_us)) {
            reading->values->of[metric] =
                share_of_time(reading, gain_of(reading, stalled_us) / 1e6);
            return true;
        }
    }
    return false;
}

bool proc_parse_cpu_pressure(const struct proc_reading *reading)
{
    return parse_pressure(reading, HOST_PRESSURE_CPU);
}

bool proc_parse_memory_pressure(const struct proc_reading *reading)
{
    return parse_pressure(reading, HOST_PRESSURE_MEMORY);
}

bool proc_parse_io_pressure(const struct proc_reading *reading)
{
    return parse_pressure(reading, HOST_PRESSURE_IO);
}

/* ---- Memory ---- */

static double share_used(uint64_t total, uint64_t unused)
{
    return total > 0 ? (double)(total > unused ? total - unused : 0) / (double)total : NAN;
}

bool proc_parse_meminfo(const struct proc_reading *reading)
{
    uint64_t total_kib, unused_kib;
    if (!find_number(reading->text, "MemTotal:", &total_kib))
        return false;
    if (find_number(reading->text, "MemAvailable:", &unused_kib)) {
        reading->values->of[HOST_MEMORY_USED] = share_used(total_kib, unused_kib);
        reading->values->of[HOST_MEMORY_AVAILABLE] = (double)unused_kib * 1024;
    }
    if (find_number(reading->text, "SwapTotal:", &total_kib) &&
        find_number(reading->text, "SwapFree:", &unused_kib))
        reading->values->of[HOST_MEMORY_SWAP_USED] = share_used(total_kib, unused_kib);
    return true;
}

bool proc_parse_vmstat(const struct proc_reading *reading)
{
    uint64_t kills;
    if (find_number(reading->text, "oom_kill ", &kills))
        reading->values->of[HOST_MEMORY_OOM_KILLS] = gain_of(reading, kills);
    return true;
}

/* ---- Disks and the network ---- */

static void note_device(const struct proc_reading *reading, struct text name,
                        const uint64_t *counters, size_t count)
{
    struct device *device = devices_note(reading->devices, name, counters, count);
    if (device->level == DEVICE_UNKNOWN)
        device->level = reading->level_of(reading->context, name);
}

bool proc_parse_diskstats(const struct proc_reading *reading)
{
    enum {
        READS,
        READ_SECTORS,
        READ_MS,
        WRITES,
        WRITTEN_SECTORS,
        WRITE_MS,
        BUSY_MS
    };
    struct text rest = reading->text, line;
    while (words_take_until(&rest, '\n', &line)) {
        uint64_t column[10];
        if (!words_take_numbers(&line, column, 2))
            return false;
        struct text name = words_take(&line);
        if (!words_take_numbers(&line, column, LENGTH(column)))
            return false;
        uint64_t counters[] = {
            [READS] = column[0],   [READ_SECTORS] = column[2],    [READ_MS] = column[3],
            [WRITES] = column[4],  [WRITTEN_SECTORS] = column[6], [WRITE_MS] = column[7],
            [BUSY_MS] = column[9],
        };
        note_device(reading, name, counters, LENGTH(counters));
    }

    enum device_level counted = devices_counted_level(reading->devices);
    for (size_t i = 0; i < reading->devices->now.count; i++) {
        if (reading->devices->now.at[i].level != counted)
            continue;
        const double *gains = reading->devices->now.at[i].gains;
        host_values_add(reading->values, HOST_DISK_READ, gains[READ_SECTORS] * SECTOR_BYTES);
        host_values_add(reading->values, HOST_DISK_WRITTEN, gains[WRITTEN_SECTORS] * SECTOR_BYTES);
        host_values_raise(reading->values, HOST_DISK_BUSY,
                          share_of_time(reading, gains[BUSY_MS] / 1e3));
        double requests = gains[READS] + gains[WRITES];
        if (requests > 0)
            host_values_raise(reading->values, HOST_DISK_LATENCY,
                              (gains[READ_MS] + gains[WRITE_MS]) / 1e3 / requests);
    }
    return true;
}

bool proc_parse_net_dev(const struct proc_reading *reading)
{
    static const struct {
        size_t column;
        enum host_metric metric;
    } wanted[] = {{0, HOST_NET_RECEIVED}, {2, HOST_NET_ERRORS},  {3, HOST_NET_DROPS},
                  {8, HOST_NET_SENT},     {10, HOST_NET_ERRORS}, {11, HOST_NET_DROPS}};
    struct text rest = reading->text, line, name;
    if (!words_find_line(&rest, " face |", &line))
        return false;
    while (words_take_until(&rest, '\n', &line)) {
        uint64_t columns[12], counters[LENGTH(wanted)];
        if (!words_take_until(&line, ':', &name) ||
            !words_take_numbers(&line, columns, LENGTH(columns)))
            return false;
        for (size_t i = 0; i < LENGTH(wanted); i++)
            counters[i] = columns[wanted[i].column];
        note_device(reading, words_take(&name), counters, LENGTH(counters));
    }

    enum device_level counted = devices_counted_level(reading->devices);
    for (size_t i = 0; i < reading->devices->now.count; i++) {
        const struct device *device = &reading->devices->now.at[i];
        for (size_t k = 0; k < LENGTH(wanted) && device->level == counted; k++)
            host_values_add(reading->values, wanted[k].metric, device->gains[k]);
    }
    return true;
}

/* Each protocol has a line of names, and then a line of their values. */
bool proc_parse_net_snmp(const struct proc_reading *reading)
{
    struct text rest = reading->text, names, numbers;
    if (!words_find_line(&rest, "Tcp:", &names) || !words_find_line(&rest, "Tcp:", &numbers))
        return false;
    for (struct text name; !text_equal(name = words_take(&names), text_of("RetransSegs"));) {
        if (name.size == 0)
            return false;
        words_take(&numbers);
    }
    uint64_t segments;
    if (!words_take_number(&numbers, &segments))
        return false;
    reading->values->of[HOST_NET_RETRANSMITS] = gain_of(reading, segments);
    return true;
}
