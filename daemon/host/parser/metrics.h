/* The series that a node keeps of its host. docs/host.md says what each means. */
#pragma once

#include <stdbool.h>

#define HOST_METRICS(GAUGE, COUNTER)                                                               \
    GAUGE(CPU_BUSY, "cpu.busy")                                                                    \
    GAUGE(CPU_WAITING, "cpu.waiting")                                                              \
    GAUGE(CPU_STOLEN, "cpu.stolen")                                                                \
    GAUGE(CPU_LOAD, "cpu.load")                                                                    \
    GAUGE(CPU_MHZ, "cpu.mhz")                                                                      \
    COUNTER(CPU_THROTTLES, "cpu.throttles")                                                        \
    GAUGE(CPU_WATTS, "cpu.watts")                                                                  \
    GAUGE(PRESSURE_CPU, "pressure.cpu")                                                            \
    GAUGE(PRESSURE_MEMORY, "pressure.memory")                                                      \
    GAUGE(PRESSURE_IO, "pressure.io")                                                              \
    GAUGE(MEMORY_USED, "memory.used")                                                              \
    GAUGE(MEMORY_AVAILABLE, "memory.available_bytes")                                              \
    GAUGE(MEMORY_SWAP_USED, "memory.swap_used")                                                    \
    COUNTER(MEMORY_OOM_KILLS, "memory.oom_kills")                                                  \
    GAUGE(DISK_BUSY, "disk.busy")                                                                  \
    GAUGE(DISK_LATENCY, "disk.latency_seconds")                                                    \
    COUNTER(DISK_READ, "disk.read_bytes")                                                          \
    COUNTER(DISK_WRITTEN, "disk.written_bytes")                                                    \
    GAUGE(DISK_USED, "disk.used")                                                                  \
    GAUGE(DISK_FREE, "disk.free_bytes")                                                            \
    GAUGE(DISK_INODES_USED, "disk.inodes_used")                                                    \
    COUNTER(NET_RECEIVED, "net.received_bytes")                                                    \
    COUNTER(NET_SENT, "net.sent_bytes")                                                            \
    COUNTER(NET_ERRORS, "net.errors")                                                              \
    COUNTER(NET_DROPS, "net.drops")                                                                \
    COUNTER(NET_RETRANSMITS, "net.retransmits")                                                    \
    COUNTER(INFINIBAND_ERRORS, "infiniband.errors")                                                \
    GAUGE(TEMPERATURE, "temperature.celsius")                                                      \
    GAUGE(POWER, "power.watts")

#define HOST_METRIC_NUMBER(id, name) HOST_##id,

enum host_metric {
    HOST_METRICS(HOST_METRIC_NUMBER, HOST_METRIC_NUMBER) HOST_METRIC_COUNT
};

struct host_series {
    const char *name;
    bool is_counter; /* its values are what it has gained since the last reading */
};

extern const struct host_series host_series[HOST_METRIC_COUNT];

/* What one reading gave. NAN stands for a value that the host did not show. */
struct host_values {
    double of[HOST_METRIC_COUNT];
};

void host_values_clear(struct host_values *values);

/* These combine the values of several devices. Both pass over a NAN. */
void host_values_add(struct host_values *values, enum host_metric metric, double value);
void host_values_raise(struct host_values *values, enum host_metric metric, double value);
