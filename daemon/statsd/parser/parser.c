/* A line with one value is looked up by its spelling, and only its value is parsed: the scanner
 * does both. Any other line, and one whose spelling is new, goes through the whole grammar.
 *
 * The scanner takes a value only from between a line's first colon and a bar. Such a line has no
 * other colon before its type, so the grammar finds the same value, whatever the type. */
#include "daemon/statsd/parser/parser.h"

#include <math.h>

#include "daemon/statsd/parser/joined.h"

/* A node keeps this many readings for each series of --max-series. That is more than the cluster
 * can have, so a gauge that exists keeps its reading. */
#define READINGS_A_SERIES 2

struct item {
    struct text line;
    struct text spelling; /* empty if the scanner found none */
    uint32_t hash;
};

static struct statsd_counts counts_so_far(const struct intake *intake)
{
    return (struct statsd_counts){intake->counts.scalar_samples, tally_total(intake->refusals)};
}

void statsd_refuse(struct statsd *statsd, struct text line, const struct error *error)
{
    tally_add(&statsd->intake->refusals, error, 1);
    statsd->hooks->refused(statsd, line, error);
}

/* ---- Gauges ---- */

/* Adds the gauge's sample, and updates its reading and `move->change`. Returns false, with neither
 * changed, if the sample is refused. */
static bool add_gauge(struct statsd *statsd, const struct waiting_gauge *gauge,
                      struct gauge_reading *reading, struct gauge_move *move)
{
    struct intake *intake = statsd->intake;
    /* The lock decides which of two workers' lines is the later, whatever their reads' times. */
    if (reading->writer && reading->writer != intake)
        intake_set_time(intake, reading->time_us + 1);
    bool changes = reading_is_changed_by(reading, gauge->update, statsd->gauge_signs);
    bool is_latest = changes || gauge->time_us >= reading->dated_us;
    double value = changes ? reading->value + gauge->update.value : gauge->update.value;
    int64_t time_us = is_latest ? int64_max(gauge->time_us, reading->time_us + 1) : gauge->time_us;
    uint64_t before = intake->counts.scalar_samples;
    /* A rate is no weight here: a reading does not stand for those that were not sent. */
    intake_add_dated(intake, gauge->slot, value, 1, time_us);
    if (intake->counts.scalar_samples == before)
        return false;
    reading_learn(reading, gauge->update);
    if (is_latest) {
        move->change = changes ? gauge->update.value : NAN;
        reading->value = value;
        reading->time_us = int64_min(time_us, intake->now_us);
        reading->dated_us = int64_min(int64_max(reading->dated_us, gauge->time_us), intake->now_us);
        reading->writer = intake;
    }
    return true;
}

void statsd_add_gauges(struct statsd *statsd, struct statsd_gauges *gauges)
{
    struct intake *intake = statsd->intake;
    for (size_t i = 0; i < statsd->gauge_count; i++) {
        const struct waiting_gauge *gauge = &statsd->gauges[i];
        struct gauge_reading *known = statsd_gauges_find(gauges, intake_key(intake, gauge->slot));
        struct gauge_reading first = {.time_us = INT64_MIN, .dated_us = INT64_MIN};
        struct gauge_move move = {statsd->worker, intake->sequence, statsd->is_repeatable,
                                  .before = known ? *known : first};
        bool is_added = add_gauge(statsd, gauge, known ? known : &first, &move);
        if (is_added && !known)
            statsd_gauges_add(gauges, intake_key(intake, gauge->slot), first,
                              READINGS_A_SERIES * intake->snapshot->max_series);
        if (is_added && (statsd->is_repeatable || gauges->fallback_count > 0))
            statsd_gauges_note_move(gauges, intake_key(intake, gauge->slot), &move);
        intake_release(intake, gauge->slot);
    }
    statsd->gauge_count = 0;
}

/* The intake's samples and refusals so far. A gauge that waits is neither, so the count stays the
 * same for as long as only gauges come. */
static uint64_t count_others(const struct statsd *statsd)
{
    struct statsd_counts counts = counts_so_far(statsd->intake);
    return counts.accepted + counts.refused;
}

/* Clients set a gauge to a negative value by setting it to 0 and, in the next line, lowering it. */
static bool follows_its_zero(const struct statsd *statsd, const struct waiting_gauge *gauge)
{
    if (statsd->gauge_count == 0 || !gauge->update.has_sign)
        return false;
    const struct waiting_gauge *last = &statsd->gauges[statsd->gauge_count - 1];
    return last->slot == gauge->slot && last->time_us == gauge->time_us &&
           statsd->others_at_last_gauge == count_others(statsd) &&
           gauge_updates_are_pair(last->update, gauge->update, statsd->gauge_signs);
}

static void queue_gauge(struct statsd *statsd, struct waiting_gauge gauge)
{
    if (follows_its_zero(statsd, &gauge)) {
        gauge.update.is_pair = true;
        statsd->gauges[statsd->gauge_count - 1] = gauge;
        return;
    }
    if (statsd->gauge_count == STATSD_WAITING_GAUGES)
        statsd->hooks->lend_gauges(statsd);
    statsd->intake->slots.at[gauge.slot].holders++;
    statsd->gauges[statsd->gauge_count++] = gauge;
    statsd->others_at_last_gauge = count_others(statsd);
}

static inline void add_sample(struct statsd *statsd, uint32_t slot, struct statsd_sample sample,
                              bool is_dogstatsd, int64_t time_us)
{
    if (sample.type == STATSD_GAUGE) {
        struct gauge_update update = gauge_update_of(sample.value, sample.written, is_dogstatsd);
        queue_gauge(statsd, (struct waiting_gauge){update, time_us, slot});
    } else if (sample.type == STATSD_SET) {
        intake_add_member(statsd->intake, slot, sample.written, time_us);
    } else {
        intake_add_dated(statsd->intake, slot, sample.value, sample.weight, time_us);
    }
}

/* ---- The whole grammar ---- */

/* Holds a slot for each type of sample in the line, or for none. */
static bool hold_slots(struct statsd *statsd, uint32_t slots[STATSD_TYPE_COUNT],
                       struct error *error)
{
    for (size_t i = 0; i < statsd->line.samples.count; i++) {
        enum statsd_type type = statsd->line.samples.at[i].type;
        struct key_buffer key;
        if (slots[type] != NO_ID ||
            (statsd_series_key(&statsd->line.series, type, &key, error) &&
             intake_hold(statsd->intake, key_text(&key), &slots[type], error)))
            continue;
        for (size_t other = 0; other < STATSD_TYPE_COUNT; other++)
            if (other != type && slots[other] != NO_ID)
                intake_release(statsd->intake, slots[other]);
        return false;
    }
    return true;
}

/* Hands the hold on the slot to the cache. A line whose spelling cannot be used again is cached
 * under a newline and its slot's number, which no real spelling matches. That entry only keeps the
 * slot, which saves making it anew. */
static void remember(struct statsd *statsd, const struct item *item, uint32_t slot)
{
    const struct statsd_line *line = &statsd->line;
    /* A flood of refused series must not fill the cache. A gauge is admitted only later. */
    if (!intake_has_place(statsd->intake, slot)) {
        intake_release(statsd->intake, slot);
    } else if (item->spelling.size > 0 && line->samples.count == 1 && !line->has_timestamp) {
        const struct statsd_sample *sample = line->samples.at;
        struct spelling spelling = {sample->weight, slot, .type = (uint8_t)sample->type,
                                    .is_dogstatsd = line->is_dogstatsd};
        statsd_cache_keep(&statsd->cache, statsd->intake, &spelling, item->spelling, item->hash);
    } else {
        char bytes[1 + sizeof slot] = "\n";
        memcpy(bytes + 1, &slot, sizeof slot);
        struct text text = {bytes, sizeof bytes};
        statsd_cache_keep(&statsd->cache, statsd->intake, &(struct spelling){.slot = slot}, text,
                          index_hash(text));
    }
}

static void add_message(struct statsd *statsd, const struct item *item)
{
    struct statsd_line *line = &statsd->line;
    uint32_t slots[STATSD_TYPE_COUNT] = {NO_ID, NO_ID, NO_ID, NO_ID};
    struct error error;
    if (!statsd_line_parse(line, item->line, &error) || !hold_slots(statsd, slots, &error)) {
        statsd_refuse(statsd, item->line, &error);
        return;
    }
    int64_t time_us = line->has_timestamp
                          ? intake_time_of(statsd->intake, line->unix_seconds, line->samples.count)
                          : INTAKE_NOW;
    for (size_t i = 0; i < line->samples.count; i++)
        add_sample(statsd, slots[line->samples.at[i].type], line->samples.at[i], line->is_dogstatsd,
                   time_us);
    for (size_t type = 0; type < STATSD_TYPE_COUNT; type++)
        if (slots[type] != NO_ID)
            remember(statsd, item, slots[type]);
}

__attribute__((noinline)) static void add_line(struct statsd *statsd, const struct item *item)
{
    struct item part = {0}; /* without the spelling, which is the whole line's */
    struct text rest = item->line;
    while (statsd_cut_joined(&rest, &part.line))
        add_message(statsd, &part);
    part.line = rest;
    add_message(statsd, rest.data == item->line.data ? item : &part);
}

/* ---- Groups ---- */

static void add_scanned(struct statsd *statsd, struct statsd_group *group, size_t i)
{
    const struct spelling *known = group->known[i];
    struct text line = statsd_group_line(group, i);
    if (known) {
        struct text written = {line.data + group->name_sizes[i], line.size - group->sizes[i]};
        add_sample(statsd, known->slot,
                   (struct statsd_sample){group->values[i], known->weight, known->type, written},
                   known->is_dogstatsd, INTAKE_NOW);
    } else {
        struct text spelling = {statsd_group_spelling(group, i), group->sizes[i]};
        add_line(statsd, &(struct item){line, spelling, group->hashes[i]});
    }
}

static void add_group(struct statsd *statsd, struct statsd_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        if (group->plain_slots[i] != NO_ID)
            i = statsd->scanner->add_plain(group, i, statsd->intake);
        if (i < group->count)
            add_scanned(statsd, group, i);
    }
}

void statsd_init(struct statsd *statsd, struct intake *intake, const struct statsd_scanner *scanner,
                 const struct statsd_hooks *hooks)
{
    *statsd = (struct statsd){.intake = intake, .scanner = scanner, .hooks = hooks};
    XXH3_generateSecret(&statsd->secret, sizeof statsd->secret, index_secret, sizeof index_secret);
}

struct statsd_counts statsd_feed(struct statsd *statsd, struct text text)
{
    struct statsd_counts before = counts_so_far(statsd->intake);
    statsd_cache_follow_removals(&statsd->cache, statsd->intake);
    struct statsd_group group;
    for (size_t at = 0; at < text.size; at += group.starts[group.count]) {
        statsd->scanner->scan(&group, (struct text){text.data + at, text.size - at},
                              &statsd->secret, &statsd->cache, statsd->intake);
        add_group(statsd, &group);
    }
    if (statsd->gauge_count > 0)
        statsd->hooks->lend_gauges(statsd);
    struct statsd_counts after = counts_so_far(statsd->intake);
    return (struct statsd_counts){after.accepted - before.accepted, after.refused - before.refused};
}

void statsd_free(struct statsd *statsd)
{
    statsd_cache_free(&statsd->cache, statsd->intake);
    statsd_line_free(&statsd->line);
}
