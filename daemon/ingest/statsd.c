/* A line with one value is looked up by its spelling, and only its value is parsed. Lines go in
 * groups, a pass for each step, so that their latencies and cache misses overlap. Any other line,
 * and one whose spelling is new, goes through the whole grammar. */
#include "daemon/ingest/statsd.h"

#include "daemon/ingest/statsd_run.h"

#define GROUP_LINES 32
#define GROUP_BYTES 8192 /* its lines start within these */
#define QUICK_LINE_MAX_BYTES 2048
#define COPY_BYTES 32

/* More than the cluster can have series, so a gauge that exists keeps its reading. */
#define READINGS_A_SERIES 2

_Static_assert(COPY_BYTES <= STATSD_PADDING, "a copy reads past the end of a line");

struct item {
    struct text line;
    const char *value_text;
    const char *bar; /* NULL unless the line starts NAME:VALUE| with a valid value */
    double value;
    struct text spelling; /* empty without a bar */
    struct spelling *known;
    uint32_t hash, slot;
};

struct group {
    size_t count;
    struct item items[GROUP_LINES];
    char spellings[GROUP_BYTES + QUICK_LINE_MAX_BYTES + COPY_BYTES];
};

static struct statsd_counts counts_so_far(const struct intake *intake)
{
    return (struct statsd_counts){intake->counts.scalar_samples,
                                  intake->refusals ? intake->refusals->total : 0};
}

void statsd_refuse(struct statsd *statsd, struct text line, const struct error *error)
{
    tally_add(&statsd->intake->refusals, error, 1);
    statsd->hooks->refused(statsd, line, error);
}

/* ---- Gauges ---- */

void statsd_add_gauges(struct statsd *statsd, struct statsd_gauges *gauges)
{
    struct intake *intake = statsd->intake;
    for (size_t i = 0; i < statsd->gauge_count; i++) {
        const struct waiting_gauge *gauge = &statsd->gauges[i];
        double *reading = statsd_gauges_find(gauges, intake_key(intake, gauge->slot));
        double value = gauge->is_change && reading ? *reading + gauge->value : gauge->value;
        uint64_t before = intake->counts.scalar_samples;
        intake_add_weighted(intake, gauge->slot, value, gauge->weight);
        bool accepted = intake->counts.scalar_samples > before;
        if (accepted && reading)
            *reading = value;
        else if (accepted)
            statsd_gauges_add(gauges, intake_key(intake, gauge->slot), value,
                              READINGS_A_SERIES * intake->snapshot->max_series);
        intake_release(intake, gauge->slot);
    }
    statsd->gauge_count = 0;
}

/* It stays the same for as long as only gauges come. */
static uint64_t count_others(const struct statsd *statsd)
{
    struct statsd_counts counts = counts_so_far(statsd->intake);
    return counts.accepted + counts.refused;
}

/* Clients set a gauge to a negative value by setting it to 0 and, in the next line, lowering it. */
static bool follows_its_zero(const struct statsd *statsd, const struct waiting_gauge *gauge)
{
    if (statsd->gauge_count == 0 || !gauge->is_change || !signbit(gauge->value))
        return false;
    const struct waiting_gauge *last = &statsd->gauges[statsd->gauge_count - 1];
    return last->slot == gauge->slot && last->value == 0 && !last->is_change &&
           statsd->others_at_last_gauge == count_others(statsd);
}

static void queue_gauge(struct statsd *statsd, uint32_t slot, struct statsd_sample sample)
{
    struct waiting_gauge gauge = {sample.value, sample.weight, slot,
                                  sample.has_sign && !statsd->absolute_gauges};
    if (follows_its_zero(statsd, &gauge)) {
        gauge.is_change = false;
        statsd->gauges[statsd->gauge_count - 1] = gauge;
        return;
    }
    if (statsd->gauge_count == STATSD_WAITING_GAUGES)
        statsd->hooks->lend_gauges(statsd);
    statsd->intake->slots.at[slot].holders++;
    statsd->gauges[statsd->gauge_count++] = gauge;
    statsd->others_at_last_gauge = count_others(statsd);
}

static inline void add_sample(struct statsd *statsd, uint32_t slot, struct statsd_sample sample)
{
    if (sample.type == STATSD_GAUGE)
        queue_gauge(statsd, slot, sample);
    else if (sample.weight == 1)
        intake_add(statsd->intake, slot, sample.value);
    else
        intake_add_weighted(statsd->intake, slot, sample.value, sample.weight);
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
            (statsd_line_key(&statsd->line, type, &key, error) &&
             intake_hold(statsd->intake, key_text(&key), &slots[type], error)))
            continue;
        for (size_t other = 0; other < STATSD_TYPE_COUNT; other++)
            if (other != type && slots[other] != NO_ID)
                intake_release(statsd->intake, slots[other]);
        return false;
    }
    return true;
}

/* Hands the hold on the slot to the cache. A line whose spelling will not come again is kept by its
 * slot's number, after a newline, which no spelling has: that only saves making the slot anew. */
static void remember(struct statsd *statsd, const struct item *item, uint32_t slot)
{
    const struct statsd_line *line = &statsd->line;
    /* A flood of refused series must not fill the cache. A gauge is admitted only later. */
    if (!intake_has_place(statsd->intake, slot)) {
        intake_release(statsd->intake, slot);
    } else if (item->spelling.size > 0 && line->samples.count == 1 && !line->has_timestamp) {
        struct spelling spelling = {line->samples.at[0].weight, .type = line->samples.at[0].type};
        statsd_cache_keep(&statsd->cache, statsd->intake, item->spelling, spelling, slot);
    } else {
        char text[1 + sizeof slot] = "\n";
        memcpy(text + 1, &slot, sizeof slot);
        statsd_cache_keep(&statsd->cache, statsd->intake, (struct text){text, sizeof text},
                          (struct spelling){0}, slot);
    }
}

static void add_message(struct statsd *statsd, const struct item *item)
{
    struct statsd_line *line = &statsd->line;
    uint32_t slots[STATSD_TYPE_COUNT] = {NO_ID, NO_ID, NO_ID};
    struct error error;
    if (!statsd_line_parse(line, item->line, &error) || !hold_slots(statsd, slots, &error)) {
        statsd_refuse(statsd, item->line, &error);
        return;
    }
    for (size_t i = 0; i < line->samples.count; i++)
        add_sample(statsd, slots[line->samples.at[i].type], line->samples.at[i]);
    for (size_t type = 0; type < STATSD_TYPE_COUNT; type++)
        if (slots[type] != NO_ID)
            remember(statsd, item, slots[type]);
}

__attribute__((noinline)) static void add_line(struct statsd *statsd, const struct item *item)
{
    struct item part = {0}; /* without the spelling, which is the whole line's */
    struct text rest = item->line;
    while (statsd_run_cut(&rest, &part.line))
        add_message(statsd, &part);
    part.line = rest;
    add_message(statsd, rest.data == item->line.data ? item : &part);
}

/* ---- Groups ---- */

/* In whole blocks, so it reads and writes past the end. Returns the end of the copy. */
static inline char *copy_roughly(char *to, const char *from, const char *end)
{
    size_t size = (size_t)(end - from), done = 0;
    do
        memcpy(to + done, from + done, COPY_BYTES);
    while ((done += COPY_BYTES) < size);
    return to + size;
}

#define EACH_ITEM(group)                                                                           \
    for (struct item *item = (group)->items, *last = item + (group)->count; item < last; item++)

/* Returns where the next group starts. */
static const char *split(struct group *group, const char *at, const char *end)
{
    const char *ends[GROUP_LINES + SCAN_SPARE_PLACES];
    size_t count = scan_lines(at, end, GROUP_BYTES, ends, GROUP_LINES);
    for (size_t i = 0; i < count; at = ends[i++] + 1) {
        group->items[i].line = (struct text){at, (size_t)(ends[i] - at)};
        group->items[i].value_text = scan_byte(at, ends[i], ':') + 1;
    }
    group->count = count;
    return at;
}

static void read_values(struct group *group)
{
    EACH_ITEM (group) {
        const char *end = item->line.data + item->line.size;
        bool is_quick = item->value_text < end && item->line.size <= QUICK_LINE_MAX_BYTES;
        item->bar = is_quick ? scan_value(item->value_text, end, &item->value) : NULL;
    }
}

static void spell(struct group *group)
{
    char *to = group->spellings;
    EACH_ITEM (group) {
        struct text line = item->line;
        const char *start = to, *value_text = item->value_text, *bar = item->bar;
        if (bar)
            to = copy_roughly(copy_roughly(to, line.data, value_text), bar, line.data + line.size);
        item->spelling = (struct text){start, (size_t)(to - start)};
    }
}

static void look_up(const struct statsd *statsd, struct group *group)
{
    const struct statsd_cache cache = statsd->cache;
    EACH_ITEM (group) {
        item->hash = index_hash(item->spelling);
        index_prefetch_entry(&cache.index, item->hash);
    }
    const struct scalar_fold *folds = statsd->intake->folds;
    EACH_ITEM (group) {
        const struct index_entry *entry = statsd_cache_guess(&cache, item->hash);
        item->known = entry ? spelling_of(entry->key) : NULL;
        if (!entry)
            continue;
        item->slot = entry->id;
        __builtin_prefetch(item->known);
        __builtin_prefetch(entry->key->data + item->spelling.size - 1);
        __builtin_prefetch(&folds[entry->id]);
    }
    EACH_ITEM (group) {
        if (!item->known || !text_equal(key_view(spelling_key(item->known)), item->spelling))
            item->known = NULL;
        else if (!item->known->used)
            item->known->used = true;
    }
}

static void add_group(struct statsd *statsd, struct group *group)
{
    EACH_ITEM (group) {
        const struct spelling *known = item->known;
        if (known)
            add_sample(statsd, item->slot,
                       (struct statsd_sample){item->value, known->weight, known->type,
                                              statsd_is_sign(*item->value_text)});
        else
            add_line(statsd, item);
    }
}

struct statsd_counts statsd_feed(struct statsd *statsd, struct text text)
{
    struct statsd_counts before = counts_so_far(statsd->intake);
    statsd_cache_follow_removals(&statsd->cache, statsd->intake);
    struct group group;
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        at = split(&group, at, end);
        read_values(&group);
        spell(&group);
        look_up(statsd, &group);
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
