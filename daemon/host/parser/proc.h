/* Turns the text of the files in /proc into the host's values. */
#pragma once

#include "daemon/host/parser/devices.h"
#include "daemon/host/parser/metrics.h"

/* One reading of one file. */
struct proc_reading {
    struct text text;
    struct devices *devices; /* the file's own, on which devices_begin has been called */
    struct host_values *values;
    /* Is asked about a disk or an interface whose level is unknown. */
    enum device_level (*level_of)(void *context, struct text name);
    void *context;
};

/* Each returns false if the text is not in the form of that file. The values may then be partial. A
 * line that an older kernel lacks only leaves its value out. */
bool proc_parse_stat(const struct proc_reading *reading);
bool proc_parse_loadavg(const struct proc_reading *reading);
bool proc_parse_cpuinfo(const struct proc_reading *reading);
bool proc_parse_cpu_pressure(const struct proc_reading *reading);
bool proc_parse_memory_pressure(const struct proc_reading *reading);
bool proc_parse_io_pressure(const struct proc_reading *reading);
bool proc_parse_meminfo(const struct proc_reading *reading);
bool proc_parse_vmstat(const struct proc_reading *reading);
bool proc_parse_diskstats(const struct proc_reading *reading);
bool proc_parse_net_dev(const struct proc_reading *reading);
bool proc_parse_net_snmp(const struct proc_reading *reading);
