#include "daemon/scrape/parser/points.h"

#include "daemon/scrape/parser/line.h"

#define RENAMED_PREFIX "exported_"

/* What a line is to its family. */
enum role {
    ROLE_UNTYPED,
    ROLE_GAUGE,
    ROLE_QUANTILE,
    ROLE_TOTAL,
    ROLE_SUM,
    ROLE_COUNT,
    ROLE_MISPLACED,
};

/* The lines that a family of each type has, by what follows its name. */
static const struct member {
    enum family_type type;
    enum role role;
    const char *suffix;
} members[] = {
    {FAMILY_UNTYPED, ROLE_UNTYPED, ""},
    {FAMILY_GAUGE, ROLE_GAUGE, ""},
    {FAMILY_COUNTER, ROLE_TOTAL, ""},
    {FAMILY_COUNTER, ROLE_TOTAL, "_total"},
    {FAMILY_COUNTER, ROLE_GAUGE, "_created"},
    {FAMILY_HISTOGRAM, ROLE_MISPLACED, ""},
    {FAMILY_HISTOGRAM, ROLE_TOTAL, "_bucket"},
    {FAMILY_HISTOGRAM, ROLE_SUM, "_sum"},
    {FAMILY_HISTOGRAM, ROLE_COUNT, "_count"},
    {FAMILY_HISTOGRAM, ROLE_GAUGE, "_created"},
    {FAMILY_SUMMARY, ROLE_QUANTILE, ""},
    {FAMILY_SUMMARY, ROLE_SUM, "_sum"},
    {FAMILY_SUMMARY, ROLE_COUNT, "_count"},
    {FAMILY_SUMMARY, ROLE_GAUGE, "_created"},
    {FAMILY_GAUGE_HISTOGRAM, ROLE_GAUGE, "_bucket"},
    {FAMILY_GAUGE_HISTOGRAM, ROLE_GAUGE, "_gsum"},
    {FAMILY_GAUGE_HISTOGRAM, ROLE_GAUGE, "_gcount"},
    {FAMILY_INFO, ROLE_GAUGE, ""},
    {FAMILY_INFO, ROLE_GAUGE, "_info"},
};

/* ---- Names ---- */

static bool is_wanted(const struct points *points, struct text name)
{
    const struct name_filter *filter = &points->rules->filter;
    return (filter->only_count == 0 ||
            pattern_any_matches(filter->only, filter->only_count, name)) &&
           !pattern_any_matches(filter->skip, filter->skip_count, name);
}

static const struct key *remember(struct points *points, struct index *index, struct text text,
                                  uint32_t id)
{
    struct key *key = key_place(arena_alloc(&points->arena, key_bytes(text)), text, id);
    index_insert(index, key, index_hash(text));
    points->cost += key_cost(key);
    return key;
}

/* All types are kept, since a script may write its TYPE lines first. No longer name has a series.
 */
static void note_type(struct points *points, struct text name, enum family_type type)
{
    if (name.size == 0 || name.size > NAME_MAX_BYTES)
        return;
    const struct index_entry *known = index_find_entry(&points->types, name, index_hash(name));
    if (known && known->id == type)
        return;
    if (known)
        index_remove(&points->types, known->key);
    remember(points, &points->types, name, type);
}

static const struct member *find_member(const struct points *points, struct text family,
                                        struct text suffix)
{
    uint32_t type = index_find(&points->types, family, index_hash(family));
    for (size_t i = 0; i < LENGTH(members); i++)
        if (members[i].type == type && text_equal(suffix, text_of(members[i].suffix)))
            return &members[i];
    return NULL;
}

/* A TYPE for the whole name comes first: a gauge may be called x_count. */
static enum role role_of(const struct points *points, struct text name, struct text *family)
{
    *family = name;
    const struct member *member = find_member(points, name, text_of(""));
    const char *mark = member ? NULL : memrchr(name.data, '_', name.size);
    if (mark) {
        struct text stem = {name.data, (size_t)(mark - name.data)};
        if ((member = find_member(points, stem, (struct text){mark, name.size - stem.size})))
            *family = stem;
    }
    return member ? member->role : ROLE_UNTYPED;
}

/* ---- Keys ---- */

static struct tag *find_label(struct exported_line *line, struct text key)
{
    for (size_t i = 0; i < line->label_count; i++)
        if (text_equal(line->labels[i].key, key))
            return &line->labels[i];
    return NULL;
}

/* The tags that the node adds mean the same in every series, so an exporter's own label of such a
 * name gets a prefix until it is free, as in Prometheus. */
static const char *const added_tags[] = {"node", "exporter", METRIC_TYPE_TAG};

struct renamed {
    char keys[LENGTH(added_tags)][KEY_MAX_TAGS * sizeof RENAMED_PREFIX + sizeof METRIC_TYPE_TAG];
};

static void rename_labels(struct exported_line *line, struct renamed *renamed)
{
    for (size_t i = 0; i < LENGTH(added_tags); i++) {
        struct text key = text_of(added_tags[i]);
        struct tag *label = find_label(line, key);
        if (!label)
            continue;
        char *begin = renamed->keys[i] + sizeof renamed->keys[i] - key.size;
        memcpy(begin, key.data, key.size);
        while (find_label(line, key)) {
            const struct text prefix = text_of(RENAMED_PREFIX);
            begin = memcpy(begin - prefix.size, prefix.data, prefix.size);
            key = (struct text){begin, key.size + prefix.size};
        }
        label->key = key;
    }
}

/* A series may have several points in one text only if their timestamps differ. */
struct point_id {
    size_t size;
    char data[KEY_MAX_BYTES + sizeof(double)];
};

static bool build_id(const struct point_rules *rules, struct text name,
                     const struct exported_line *line, struct point_id *id, struct error *error)
{
    struct tag tags[KEY_MAX_TAGS + 2] = {{text_of("node"), rules->node},
                                         {text_of("exporter"), rules->exporter}};
    size_t count = 2;
    for (size_t i = 0; i < line->label_count; i++)
        tags[count++] = line->labels[i];
    struct key_buffer key;
    if (!key_build(&key, name, tags, count, error))
        return false;
    memcpy(id->data, key.data, key.size);
    memcpy(id->data + key.size, &line->unix_seconds, sizeof(double));
    id->size = key.size + sizeof(double);
    return true;
}

/* ---- Points ---- */

static uint32_t find_point(const struct index *index, const struct point_id *id)
{
    struct text text = {id->data, id->size};
    return index_find(index, text, index_hash(text));
}

static uint32_t add_point(struct points *points, struct index *index, const struct point_id *id,
                          struct point point)
{
    uint32_t place = (uint32_t)points->list.count;
    point.id = remember(points, index, (struct text){id->data, id->size}, place);
    vec_push(&points->list, point);
    return place;
}

/* A second value would count twice, or pass for a counter's reset. */
static bool refuse_second(struct error *error)
{
    return error_set(error, REASON(MALFORMED_LINE), "an earlier line has the same name and labels");
}

/* A group is the point of the family's own name: the series of a histogram or a summary, if it gets
 * both a sum and a count. */
static bool join_group(struct points *points, const struct exported_line *line, enum role role,
                       struct text family, uint32_t *place, struct error *error)
{
    struct point_id id;
    if (!build_id(points->rules, family, line, &id, error))
        return false;
    if ((*place = find_point(&points->groups, &id)) == NO_ID)
        *place = add_point(points, &points->groups, &id,
                           (struct point){.kind = POINT_HISTOGRAM_TOTAL,
                                          .is_wanted = is_wanted(points, family),
                                          .group = NO_ID,
                                          .origin = POINT_AT(line->unix_seconds)});
    struct point *group = &points->list.at[*place];
    if ((role == ROLE_SUM && group->has_value) || (role == ROLE_COUNT && group->has_count))
        return refuse_second(error);
    if (role == ROLE_SUM) {
        group->value = line->value;
        group->has_value = true;
    } else {
        group->count = line->value;
        group->has_count = true;
    }
    return true;
}

static enum point_kind kind_of(enum role role)
{
    if (role == ROLE_UNTYPED)
        return POINT_UNTYPED;
    return role == ROLE_GAUGE || role == ROLE_QUANTILE ? POINT_GAUGE : POINT_TOTAL;
}

static bool take_sample(struct points *points, struct exported_line *line, struct error *error)
{
    struct text family;
    enum role role = role_of(points, line->name, &family);
    if (role == ROLE_MISPLACED)
        return error_set(error, REASON(MALFORMED_LINE),
                         "a histogram's lines end in _bucket, _sum or _count");
    /* A summary with no recent observation has no quantiles, which it writes as NaN. */
    bool is_kept = !(role == ROLE_QUANTILE && isnan(line->value)) && is_wanted(points, line->name);
    /* Other series need these two lines, whether or not the filter keeps them. */
    bool is_in_group = role == ROLE_SUM || role == ROLE_COUNT;
    if (!is_kept && !is_in_group)
        return true;
    struct renamed renamed;
    rename_labels(line, &renamed);
    struct point point = {.kind = kind_of(role),
                          .value = line->value,
                          .has_value = true,
                          .is_wanted = true,
                          .is_sum = role == ROLE_SUM,
                          .group = NO_ID,
                          .origin = POINT_AT(line->unix_seconds)};
    if (is_in_group && !join_group(points, line, role, family, &point.group, error))
        return false;
    if (!is_kept)
        return true;
    struct point_id id;
    if (!build_id(points->rules, line->name, line, &id, error))
        return false;
    if (find_point(&points->ids, &id) != NO_ID)
        return refuse_second(error);
    add_point(points, &points->ids, &id, point);
    return true;
}

/* ---- Lines ---- */

static void refuse_line(struct points *points, struct text name, struct error *error)
{
    if (name.size > 0)
        error_prefix(error, "%s", TEXT_EXCERPT(name));
    error_prefix(error, "line %zu", points->line_number);
    if (!points->first_fault.text[0])
        points->first_fault = *error;
    struct text family;
    role_of(points, name, &family);
    if (name.size == 0 || is_wanted(points, name) || is_wanted(points, family))
        tally_add(&points->refusals, error, 1);
}

static void end_line(struct points *points)
{
    struct exported_line line;
    struct error error;
    points->line_number++;
    vec_reserve(&points->line, 1);
    bool is_comment = points->line.count > 0 && points->line.at[0] == '#';
    bool is_good = exported_line_parse(points->line.at, points->line.count, &line, &error);
    if (points->is_line_too_long && !is_comment)
        is_good = error_set(&error, REASON(LINE_TOO_LONG), "it is longer than %u bytes",
                            POINTS_MAX_LINE_BYTES);
    if (is_good && line.kind == EXPORTED_TYPE) {
        note_type(points, line.name, line.type);
    } else if (is_good && line.kind == EXPORTED_SAMPLE) {
        points->has_sample = true;
        is_good = take_sample(points, &line, &error);
    }
    if (!is_good)
        refuse_line(points, line.name, &error);
    points->line.count = 0;
    points->is_line_too_long = false;
}

static bool check_cost(const struct points *points, struct error *error)
{
    return points->cost <= POINTS_MAX ||
           error_set(error, REASON(SERIES_LIMIT),
                     "it has more than %d series: choose some with --scrape-only or --scrape-skip",
                     POINTS_MAX);
}

bool points_read(struct points *points, struct text bytes, struct error *error)
{
    for (const char *at = bytes.data, *end = at + bytes.size; at < end;) {
        at += points->is_after_cr && *at == '\n';
        const char *line_end = at;
        while (line_end < end && *line_end != '\n' && *line_end != '\r')
            line_end++;
        points->is_after_cr = line_end < end && *line_end == '\r';
        size_t size = (size_t)(line_end - at);
        size_t room = POINTS_MAX_LINE_BYTES - points->line.count, taken = size_min(size, room);
        vec_append(&points->line, at, taken);
        points->is_line_too_long |= size > room;
        if (line_end == end)
            break;
        at = line_end + 1;
        end_line(points);
        if (!check_cost(points, error))
            return false;
    }
    return true;
}

/* A _count may follow the _sum that needs it, so this waits for the text's end. */
static void resolve_groups(struct points *points)
{
    struct point *list = points->list.at;
    for (size_t i = 0; i < points->list.count; i++) {
        if (list[i].group == NO_ID)
            continue;
        const struct point *group = &list[list[i].group];
        list[i].count = group->count;
        list[i].is_sum &= group->has_count;
    }
    size_t kept = 0;
    for (size_t i = 0; i < points->list.count; i++)
        if (list[i].is_wanted && list[i].has_value &&
            (list[i].kind != POINT_HISTOGRAM_TOTAL || list[i].has_count))
            list[kept++] = list[i];
    points->list.count = kept;
}

bool points_finish(struct points *points, bool is_certain, struct error *error)
{
    bool is_cut = points->line.count > 0 && !is_certain;
    if (points->line.count > 0)
        end_line(points);
    if (!points->has_sample && points->first_fault.text[0]) {
        *error = points->first_fault;
        return error_wrap(error, "its answer is not Prometheus' text");
    }
    if (is_cut)
        return error_set(error, REASON(LINE_CUT_SHORT),
                         "its answer broke off: it states no length, and its last line has no end");
    resolve_groups(points);
    return check_cost(points, error);
}

void points_free(struct points *points)
{
    vec_free(&points->list);
    vec_free(&points->line);
    tally_free(points->refusals);
    index_free(&points->types);
    index_free(&points->ids);
    index_free(&points->groups);
    arena_free(&points->arena);
    *points = (struct points){.rules = points->rules};
}
