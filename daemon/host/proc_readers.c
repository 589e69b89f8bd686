/* The readers of /proc. They keep their files open. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/system.h"
#include "daemon/host/parser/proc.h"
#include "daemon/host/reader.h"

struct proc_file {
    const char *path;
    bool (*parse)(const struct proc_reading *reading);
    enum device_level (*level_of)(void *reader, struct text name);
    bool is_optional; /* a kernel may be built or booted without it */
};

struct proc_state {
    struct open_file {
        int descriptor;
        struct devices devices;
    } files[3];
};

static void read_file(struct reader *reader, size_t place, struct proc_file file)
{
    struct open_file *open = &((struct proc_state *)reader->state)->files[place];
    struct host_values before = reader->report.values;
    struct proc_reading reading = {.devices = &open->devices,
                                   .values = &reader->report.values,
                                   .level_of = file.level_of,
                                   .context = reader};
    if (!reader_read_kept(reader, file.path, &open->descriptor, READER_MAX_FILE_BYTES,
                          &reading.text)) {
        if (!file.is_optional || (errno != ENOENT && errno != EOPNOTSUPP))
            reader_complain(reader, file.path, strerror(errno));
        return;
    }
    if (reader->must_rescan)
        devices_forget_levels(&open->devices);
    devices_begin(&open->devices, clock_monotonic_us());
    if (!file.parse(&reading)) {
        reader->report.values = before;
        reader_complain(reader, file.path, "its text has an unknown form");
    }
}

/* ---- Which devices count ---- */

static bool has_match(struct reader *reader, const char *pattern)
{
    glob_t found = {0};
    reader_glob(reader, pattern, &found);
    bool has_any = found.gl_pathc > 0;
    globfree(&found);
    return has_any;
}

static enum device_level level_of_disk(void *reader, struct text name)
{
    char folder[READER_PATH_SIZE], target[PATH_MAX];
    reader_format_path(folder, "/sys/block/%.*s", (int)name.size, name.data);
    for (char *slash; (slash = strchr(folder + strlen("/sys/block/"), '/'));)
        *slash = '!';
    if (!reader_exists(reader, folder)) /* a partition */
        return DEVICE_IGNORED;
    /* With NVMe's own multipath, each path is a disk too, and older kernels count only there. */
    ssize_t size = readlink(folder, target, sizeof target - 1);
    target[size > 0 ? size : 0] = '\0';
    if (strstr(target, "/nvme-subsystem/"))
        return DEVICE_IGNORED;
    if (reader_exists(reader, READER_PATH("%s/device", folder)))
        return DEVICE_HARDWARE;
    bool is_memory = text_opens_with(name, "zram") || text_opens_with(name, "ram");
    return is_memory || has_match(reader, READER_PATH("%s/slaves/*", folder)) ? DEVICE_IGNORED
                                                                              : DEVICE_VIRTUAL;
}

static enum device_level level_of_interface(void *context, struct text name)
{
    struct reader *reader = context;
    if (text_equal(name, text_of("lo")))
        return DEVICE_IGNORED;
    const char *folder = READER_PATH("/sys/class/net/%.*s", (int)name.size, name.data);
    /* A cloud's paravirtual interface includes the counts of the card that it is the master of. */
    if (reader_exists(reader, READER_PATH("%s/device", folder)))
        return reader_exists(reader, READER_PATH("%s/master/device", folder)) ? DEVICE_IGNORED
                                                                              : DEVICE_HARDWARE;
    if (has_match(reader, READER_PATH("%s/lower_*", folder)))
        return DEVICE_IGNORED;
    /* One end of a veth pair, or a macvlan, links to another interface. A tunnel does not. */
    uint64_t own, link;
    bool is_linked = reader_read_number(reader, READER_PATH("%s/ifindex", folder), &own) &&
                     reader_read_number(reader, READER_PATH("%s/iflink", folder), &link) &&
                     link != own && link != 0;
    return is_linked ? DEVICE_UPLINK : DEVICE_VIRTUAL;
}

/* ---- The readers ---- */

static void read_cpu(struct reader *reader)
{
    read_file(reader, 0, (struct proc_file){"/proc/stat", .parse = proc_parse_stat});
    read_file(reader, 1, (struct proc_file){"/proc/loadavg", .parse = proc_parse_loadavg});
}

static void read_pressure(struct reader *reader)
{
    static const struct proc_file files[] = {
        {"/proc/pressure/cpu", proc_parse_cpu_pressure, .is_optional = true},
        {"/proc/pressure/memory", proc_parse_memory_pressure, .is_optional = true},
        {"/proc/pressure/io", proc_parse_io_pressure, .is_optional = true},
    };
    for (size_t i = 0; i < LENGTH(files); i++)
        read_file(reader, i, files[i]);
}

static void read_memory(struct reader *reader)
{
    read_file(reader, 0, (struct proc_file){"/proc/meminfo", .parse = proc_parse_meminfo});
}

static void read_disks(struct reader *reader)
{
    read_file(reader, 0,
              (struct proc_file){"/proc/diskstats", proc_parse_diskstats, level_of_disk, true});
}

static void read_network(struct reader *reader)
{
    read_file(reader, 0,
              (struct proc_file){"/proc/net/dev", proc_parse_net_dev, level_of_interface, true});
}

/* For each of these files, the kernel adds up a hundred counters of every core. */
static void read_events(struct reader *reader)
{
    read_file(reader, 0, (struct proc_file){"/proc/vmstat", proc_parse_vmstat, NULL, true});
    read_file(reader, 1, (struct proc_file){"/proc/net/snmp", proc_parse_net_snmp, NULL, true});
}

#define STATE sizeof(struct proc_state)

const struct reader_kind host_cpu_reader = {"cpu", read_cpu, STATE, false},
                         host_pressure_reader = {"pressure", read_pressure, STATE, false},
                         host_memory_reader = {"memory", read_memory, STATE, false},
                         host_disk_reader = {"disks", read_disks, STATE, false},
                         host_network_reader = {"network", read_network, STATE, false},
                         host_event_reader = {"events", read_events, STATE, true};
