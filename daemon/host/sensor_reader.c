/* The reader of temperatures and of the host's power meter. It uses libsensors, so the corrections
 * and the `ignore` lines of /etc/sensors.d apply. */
#include <stdio.h>

#include <sensors/error.h>
#include <sensors/sensors.h>

#include "daemon/host/reader.h"

/* An input with no sensor on it reads as one end of its range, such as -128 or 127. */
#define LEAST_CELSIUS (-50)
#define MOST_CELSIUS 125

struct sensor {
    const sensors_chip_name *chip;
    const sensors_subfeature *input;
    const sensors_subfeature *fault; /* or NULL */
    enum host_metric metric;
};

struct sensor_state {
    VEC(struct sensor) sensors;
};

static char settings_fault[HOST_TROUBLE_SIZE]; /* the library's callback has no context */

static bool is_chip(const sensors_chip_name *chip, const char *driver)
{
    return strcmp(chip->prefix, driver) == 0;
}

/* Intel's package sensor gives its hottest core, and a read of a core's own would interrupt it. */
static bool stands_for_chip(const sensors_chip_name *chip, const sensors_feature *feature)
{
    char *label = is_chip(chip, "coretemp") ? sensors_get_label(chip, feature) : NULL;
    bool is_package = label && text_opens_with(text_of(label), "Package");
    free(label);
    return is_package;
}

static void scan_chip(struct sensor_state *state, const sensors_chip_name *chip)
{
    /* To read a drive's sensor is to send it a command, which keeps it awake and can stall it. */
    if (is_chip(chip, "nvme") || is_chip(chip, "drivetemp"))
        return;
    int next = 0;
    for (const sensors_feature *feature; (feature = sensors_get_features(chip, &next));) {
        struct sensor sensor = {.chip = chip};
        if (feature->type == SENSORS_FEATURE_TEMP) {
            sensor.input = sensors_get_subfeature(chip, feature, SENSORS_SUBFEATURE_TEMP_INPUT);
            sensor.fault = sensors_get_subfeature(chip, feature, SENSORS_SUBFEATURE_TEMP_FAULT);
            sensor.metric = HOST_TEMPERATURE;
        } else if (feature->type == SENSORS_FEATURE_POWER && is_chip(chip, "power_meter")) {
            sensor.input = sensors_get_subfeature(chip, feature, SENSORS_SUBFEATURE_POWER_AVERAGE);
            sensor.metric = HOST_POWER;
        }
        if (!sensor.input)
            continue;
        vec_push(&state->sensors, sensor);
        if (stands_for_chip(chip, feature))
            return;
    }
}

/* The library skips a bad line of its settings, and would print the fault at each scan. */
static void note_bad_line(const char *cause, const char *file, int line)
{
    snprintf(settings_fault, sizeof settings_fault, "%s:%d: %s",
             TEXT_EXCERPT(text_of(file ? file : "")), line, cause);
}

static void scan(struct reader *reader, struct sensor_state *state)
{
    reader_announce(reader, "/sys/class/hwmon");
    state->sensors.count = 0;
    sensors_cleanup();
    sensors_parse_error_wfn = note_bad_line;
    *settings_fault = '\0';
    int code = sensors_init(NULL);
    /* The kernel's error is that of a host with no sensors. */
    if (code != 0 && code != -SENSORS_ERR_KERNEL && !*settings_fault)
        snprintf(settings_fault, sizeof settings_fault, "%s", sensors_strerror(code));
    if (code != 0)
        return;
    int next = 0;
    for (const sensors_chip_name *chip; (chip = sensors_get_detected_chips(NULL, &next));)
        scan_chip(state, chip);
}

static bool read_value(struct reader *reader, const sensors_chip_name *chip,
                       const sensors_subfeature *file, double *value)
{
    reader_announce(reader, READER_PATH("%s/%s", chip->path, file->name));
    return sensors_get_value(chip, file->number, value) == 0;
}

static void read_sensors(struct reader *reader)
{
    struct sensor_state *state = reader->state;
    if (reader->must_rescan)
        scan(reader, state);
    if (*settings_fault)
        reader_complain(reader, "libsensors' settings", settings_fault);
    for (size_t i = 0; i < state->sensors.count; i++) {
        const struct sensor *sensor = &state->sensors.at[i];
        double value;
        if (sensor->fault && read_value(reader, sensor->chip, sensor->fault, &value) && value != 0)
            continue;
        if (!read_value(reader, sensor->chip, sensor->input, &value))
            continue;
        /* A meter that the firmware does not serve reads 0. */
        if (sensor->metric == HOST_POWER ? value > 0
                                         : value > LEAST_CELSIUS && value < MOST_CELSIUS)
            host_values_raise(&reader->report.values, sensor->metric, value);
    }
}

const struct reader_kind host_sensor_reader = {"sensors", read_sensors, sizeof(struct sensor_state),
                                               true};
