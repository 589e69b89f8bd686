/* The readers of /sys. They have a file for each core or port, and a read may interrupt that core
 * or ask a card's firmware, so all are dear. A file that fails is a device that shows nothing. */
#include "daemon/base/system.h"
#include "daemon/host/parser/energy.h"
#include "daemon/host/parser/proc.h"
#include "daemon/host/reader.h"

#define CPUS "/sys/devices/system/cpu/cpu"
#define MOST_FREQUENCIES 64       /* in one reading */
#define CPUINFO_BYTES (64u << 10) /* about 40 cores. The kernel makes only what is read */

struct sys_state {
    glob_t found;
    VEC(const char *) paths; /* those of `found` that are read */
    struct devices devices;
    size_t turn;
};

static struct sys_state *scan(struct reader *reader, const char *pattern,
                              bool (*is_wanted)(struct reader *reader, const char *path))
{
    struct sys_state *state = reader->state;
    if (!reader->must_rescan)
        return state;
    reader_glob(reader, pattern, &state->found);
    state->paths.count = 0;
    for (size_t i = 0; i < state->found.gl_pathc; i++)
        if (!is_wanted || is_wanted(reader, state->found.gl_pathv[i]))
            vec_push(&state->paths, state->found.gl_pathv[i]);
    return state;
}

static void add_gains(struct reader *reader, struct sys_state *state, enum host_metric metric)
{
    devices_begin(&state->devices, clock_monotonic_us());
    for (size_t i = 0; i < state->paths.count; i++) {
        const char *path = state->paths.at[i];
        uint64_t counter;
        if (reader_read_number(reader, path, &counter))
            host_values_add(&reader->report.values, metric,
                            devices_note(&state->devices, text_of(path), &counter, 1)->gains[0]);
    }
}

/* ---- Frequency ---- */

static void read_cpuinfo(struct reader *reader)
{
    struct proc_reading reading = {.values = &reader->report.values};
    if (reader_read(reader, "/proc/cpuinfo", CPUINFO_BYTES, &reading.text))
        proc_parse_cpuinfo(&reading);
}

/* A large host's cores take turns. */
static void read_frequency(struct reader *reader)
{
    struct sys_state *state = scan(reader, CPUS "[0-9]*/cpufreq/scaling_cur_freq", NULL);
    if (state->paths.count == 0) {
        read_cpuinfo(reader);
        return;
    }
    size_t stride = (state->paths.count + MOST_FREQUENCIES - 1) / MOST_FREQUENCIES;
    double sum_khz = 0, cores = 0;
    for (size_t i = state->turn++ % stride; i < state->paths.count; i += stride) {
        uint64_t khz;
        if (reader_read_number(reader, state->paths.at[i], &khz) && khz > 0) {
            sum_khz += (double)khz;
            cores++;
        }
    }
    if (cores > 0)
        reader->report.values.of[HOST_CPU_MHZ] = sum_khz / cores / 1e3;
}

/* ---- Throttling ---- */

/* Every thread of a core shows the core's count, and every thread of a package the package's. */
static bool is_first_to_show(struct reader *reader, const char *path)
{
    unsigned long cpu = strtoul(path + strlen(CPUS), NULL, 10);
    const char *siblings = strstr(path, "/package_") ? "core" : "thread";
    uint64_t first;
    return !reader_read_number(
               reader, READER_PATH(CPUS "%lu/topology/%s_siblings_list", cpu, siblings), &first) ||
           first == cpu;
}

static void read_throttles(struct reader *reader)
{
    const char *pattern = CPUS "[0-9]*/thermal_throttle/{core,package}_throttle_count";
    add_gains(reader, scan(reader, pattern, is_first_to_show), HOST_CPU_THROTTLES);
}

/* ---- Energy ---- */

/* The other zones are parts of a package, or include it. */
static bool is_package(struct reader *reader, const char *zone)
{
    struct text name;
    return reader_read(reader, READER_PATH("%s/name", zone), READER_PATH_SIZE, &name) &&
           text_opens_with(name, "package-");
}

static void read_energy(struct reader *reader)
{
    struct sys_state *state = scan(reader, "/sys/class/powercap/intel-rapl:*", is_package);
    struct devices *devices = &state->devices;
    devices_begin(devices, clock_monotonic_us());
    double watts = state->paths.count > 0 ? 0 : NAN; /* a sum that lacks a package is no value */
    for (size_t i = 0; i < state->paths.count; i++) {
        const char *zone = state->paths.at[i];
        uint64_t uj, range_uj;
        if (!reader_read_number(reader, READER_PATH("%s/energy_uj", zone), &uj) ||
            !reader_read_number(reader, READER_PATH("%s/max_energy_range_uj", zone), &range_uj)) {
            watts = NAN;
            continue;
        }
        const struct device *before = devices_find_before(devices, text_of(zone));
        watts += before ? energy_watts(before->counters[0], uj, range_uj, devices->seconds) : NAN;
        devices_note(devices, text_of(zone), &uj, 1);
    }
    reader->report.values.of[HOST_CPU_WATTS] = watts;
}

/* ---- InfiniBand ---- */

static void read_infiniband(struct reader *reader)
{
    const char *pattern = "/sys/class/infiniband/*/ports/*/counters/"
                          "{symbol_error,link_error_recovery,link_downed,port_rcv_errors,"
                          "port_rcv_remote_physical_errors,port_xmit_discards,"
                          "local_link_integrity_errors,excessive_buffer_overrun_errors}";
    add_gains(reader, scan(reader, pattern, NULL), HOST_INFINIBAND_ERRORS);
}

#define STATE sizeof(struct sys_state)

const struct reader_kind host_frequency_reader = {"frequency", read_frequency, STATE, true},
                         host_throttle_reader = {"throttles", read_throttles, STATE, true},
                         host_energy_reader = {"energy", read_energy, STATE, true},
                         host_infiniband_reader = {"infiniband", read_infiniband, STATE, true};
