/* Gives the input to every parser of the host's files. A form feed parts one reading from the next.
 * Every value must be absent, or finite and not negative, and no share may be above 1. */
#include <assert.h>
#include <math.h>

#include "daemon/host/parser/mounts.h"
#include "daemon/host/parser/proc.h"
#include "daemon/host/parser/words.h"

static bool (*const parsers[])(const struct proc_reading *reading) = {
    proc_parse_stat,         proc_parse_loadavg, proc_parse_cpuinfo,
    proc_parse_cpu_pressure, proc_parse_meminfo, proc_parse_vmstat,
    proc_parse_diskstats,    proc_parse_net_dev, proc_parse_net_snmp,
};

static enum device_level level_of(void *context, struct text name)
{
    (void)context;
    return (enum device_level)(DEVICE_IGNORED + name.size % DEVICE_HARDWARE);
}

static void check(const struct host_values *values)
{
    static const enum host_metric shares[] = {
        HOST_CPU_BUSY,    HOST_CPU_WAITING,      HOST_CPU_STOLEN, HOST_PRESSURE_CPU,
        HOST_MEMORY_USED, HOST_MEMORY_SWAP_USED, HOST_DISK_BUSY,
    };
    for (size_t i = 0; i < HOST_METRIC_COUNT; i++)
        assert(!isinf(values->of[i]) && !(values->of[i] < 0));
    for (size_t i = 0; i < LENGTH(shares); i++)
        assert(!(values->of[shares[i]] > 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct text input = {(const char *)data, size};
    for (size_t i = 0; i < LENGTH(parsers); i++) {
        struct devices devices = {0};
        struct host_values values;
        struct proc_reading reading = {
            .devices = &devices, .values = &values, .level_of = level_of};
        for (struct text rest = input; words_take_until(&rest, '\f', &reading.text);) {
            host_values_clear(&values);
            devices_begin(&devices, devices.read_us + (int64_t)(reading.text.size % 3) * 500000);
            if (parsers[i](&reading))
                check(&values);
        }
        devices_free(&devices);
    }
    struct text rest = input;
    for (struct mount mount; mounts_take(&rest, &mount);)
        assert(mount.path[0] == '/' && strlen(mount.path) < MOUNT_PATH_SIZE);
    return 0;
}
