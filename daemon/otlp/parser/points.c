#include "daemon/otlp/parser/points.h"

#include "daemon/intake/feed_retries.h"
#include "daemon/otlp/parser/attributes.h"
#include "daemon/otlp/parser/buckets.h"

#define FLAG_NO_RECORDED_VALUE 1
#define SDK_TICK_SECONDS 0.001
#define DELTA OTLP__TEMPORALITY__AGGREGATION_TEMPORALITY_DELTA
#define CUMULATIVE OTLP__TEMPORALITY__AGGREGATION_TEMPORALITY_CUMULATIVE

static bool read_part(const struct otlp_points *points, struct otlp_field field, void *into,
                      struct arena *arena, struct error *error)
{
    if (field.value.size > OTLP_PART_MAX_BYTES)
        error_format(error, REASON(FRAME_TOO_LARGE), "it has %zu bytes, and the limit is %u",
                     field.value.size, OTLP_PART_MAX_BYTES);
    else if (points->form->read(field, into, arena, error))
        return true;
    return error_wrap(error, "%s at byte %td", field.known->name, field.value.data - points->body);
}

/* ---- Heads ---- */

/* The value of any head. All zero is that of one that was not sent. */
union head_value {
    ProtobufCBinaryData name;
    Otlp__Resource *resource;
    Otlp__Scope *scope;
    int number;
};

typedef bool keep_fn(struct otlp_head *head, union head_value value, struct arena *arena);

static bool keep_resource(struct otlp_head *head, union head_value value, struct arena *arena)
{
    const Otlp__Resource *resource =
        value.resource ? value.resource : arena_message(arena, &otlp__resource__descriptor);
    struct otlp_tags tags = {0};
    head->hash = otlp_attributes_hash(resource->attributes, resource->n_attributes, arena);
    return (otlp_tags_of_resource(&tags, resource, arena, &head->error) &&
            key_build(&head->key, text_of("resource"), tags.at, tags.count, &head->error)) ||
           error_wrap(&head->error, "its resource");
}

static bool keep_scope(struct otlp_head *head, union head_value value, struct arena *arena)
{
    const Otlp__Scope *scope =
        value.scope ? value.scope : arena_message(arena, &otlp__scope__descriptor);
    uint64_t hash = otlp_attributes_hash(scope->attributes, scope->n_attributes, arena);
    head->hash =
        feed_hash(text_of_bytes(scope->version), feed_hash(text_of_bytes(scope->name), hash));
    return true;
}

static bool keep_name(struct otlp_head *head, union head_value value, struct arena *arena)
{
    (void)arena;
    return key_build(&head->key, text_of_bytes(value.name), NULL, 0, &head->error);
}

static bool keep_number(struct otlp_head *head, union head_value value, struct arena *arena)
{
    (void)arena;
    head->number = value.number;
    return true;
}

static bool use_head(const struct otlp_points *points, struct otlp_head *head,
                     struct otlp_field field, keep_fn *keep, struct arena *arena,
                     struct error *error)
{
    if (!head->is_read || head->source != field.value.data) {
        union head_value value = {{0}};
        head->is_read = true;
        head->source = field.value.data;
        head->is_valid = (!field.known || read_part(points, field, &value, arena, &head->error)) &&
                         keep(head, value, arena);
        arena_reset(arena);
    }
    if (!head->is_valid)
        *error = head->error;
    return head->is_valid;
}

static bool find_kind(const struct otlp_points *points, const ProtobufCMessageDescriptor *data,
                      enum point_kind *kind, struct error *error)
{
    int temporality = points->temporality.number;
    if (data == &otlp__gauge__descriptor)
        *kind = POINT_GAUGE;
    else if (data == &otlp__summary__descriptor)
        *kind = POINT_HISTOGRAM_TOTAL;
    else if (temporality != DELTA && temporality != CUMULATIVE)
        return error_set(error, REASON(BAD_REQUEST),
                         "its aggregation_temporality is %d, and must be 1 for delta or 2 for "
                         "cumulative",
                         temporality);
    else if (data != &otlp__sum__descriptor)
        *kind = temporality == DELTA ? POINT_HISTOGRAM : POINT_HISTOGRAM_TOTAL;
    else if (temporality == DELTA)
        *kind = POINT_INCREMENT;
    else
        *kind = points->is_monotonic.number ? POINT_TOTAL : POINT_GAUGE;
    return true;
}

/* ---- A point of any type ---- */

struct point {
    Otlp__Attribute **attributes;
    size_t attribute_count;
    uint32_t flags;
    const Otlp__ExponentialPoint *exponential; /* or NULL */
    bool is_histogram, has_value;
    /* What tells it from another point of its series. It is hashed, so it has no padding. */
    struct {
        uint64_t start_unix_ns, unix_ns;
        double value; /* a histogram's sum */
        double count, min, max;
    } figures;
};

#define POINT_OF(message)                                                                          \
    ((struct point){                                                                               \
        (message)->attributes, (message)->n_attributes, (message)->flags,                          \
        .figures = {(message)->start_time_unix_nano, .unix_ns = (message)->time_unix_nano}})
#define GIVEN(message, field) ((message)->has_##field ? (message)->field : NAN)

static struct point with_counts(struct point point, uint64_t count, bool has_sum, double sum,
                                double min, double max)
{
    point.is_histogram = true;
    point.has_value = has_sum || count == 0;
    point.figures.value = sum;
    point.figures.count = (double)count;
    /* Python's SDK sends these infinities when a view records no min and max. */
    point.figures.min = min == INFINITY ? NAN : min;
    point.figures.max = max == -INFINITY ? NAN : max;
    return point;
}

static struct point point_of(const ProtobufCMessage *message)
{
    if (message->descriptor == &otlp__number_point__descriptor) {
        const Otlp__NumberPoint *number = (const void *)message;
        struct point point = POINT_OF(number);
        point.has_value = number->has_as_int || number->has_as_double;
        point.figures.value = number->has_as_int ? (double)number->as_int : number->as_double;
        return point;
    }
    if (message->descriptor == &otlp__summary_point__descriptor) {
        /* Its quantiles cannot be merged. Its sum is not optional, so senders leave out a 0. */
        const Otlp__SummaryPoint *summary = (const void *)message;
        return with_counts(POINT_OF(summary), summary->count, true, summary->sum, NAN, NAN);
    }
    if (message->descriptor == &otlp__histogram_point__descriptor) {
        const Otlp__HistogramPoint *bounded = (const void *)message;
        return with_counts(POINT_OF(bounded), bounded->count, bounded->has_sum, bounded->sum,
                           GIVEN(bounded, min), GIVEN(bounded, max));
    }
    const Otlp__ExponentialPoint *exponential = (const void *)message;
    struct point point =
        with_counts(POINT_OF(exponential), exponential->count, exponential->has_sum,
                    exponential->sum, GIVEN(exponential, min), GIVEN(exponential, max));
    point.exponential = exponential;
    return point;
}

static bool read_point(const struct otlp_points *points, const struct otlp_record *record,
                       struct point *point, struct arena *arena, struct error *error)
{
    ProtobufCMessage *message;
    if (!read_part(points, record->point, &message, arena, error))
        return false;
    *point = point_of(message);
    return true;
}

static bool check_point(const struct point *point, struct error *error)
{
    if (!point->has_value) /* JavaScript writes NaN and infinity as null */
        return error_set(error, REASON(NOT_FINITE), "%s",
                         point->is_histogram ? "a histogram has no sum, so its mean is not known"
                                             : "a point has no value, or one that is not finite");
    return !point->exponential || otlp_buckets_check(point->exponential, error);
}

static double seconds_of(uint64_t unix_ns)
{
    return unix_ns ? (double)unix_ns / 1e9 : NAN;
}

/* A start that equals the point's time means that the true start is not known. From an SDK it only
 * means that its clock has not ticked since, as when a script in Node counts and ends at once. */
static double start_of(const struct otlp_points *points, const struct point *point)
{
    return seconds_of(point->figures.start_unix_ns) - (points->is_from_sdk ? SDK_TICK_SECONDS : 0);
}

/* By OpenTelemetry's conventions these measure what is older than the sender. An SDK reads the
 * kernel's totals since boot for them, and yet states its own start. */
static bool predates_its_sender(struct text name)
{
    static const char *const namespaces[] = {"system.", "hw.", "container.", "k8s."};
    for (size_t i = 0; i < LENGTH(namespaces); i++)
        if (text_opens_with(name, namespaces[i]))
            return true;
    return false;
}

static struct point_origin origin_of(const struct otlp_points *points, const struct point *point)
{
    struct point_origin origin = {seconds_of(point->figures.unix_ns), start_of(points, point),
                                  points->resource.hash, points->scope.hash};
    if (!point->is_histogram && predates_its_sender(key_text(&points->name.key))) {
        origin.instance ^= point->figures.start_unix_ns;
        origin.start_unix_seconds = NAN;
    }
    return origin;
}

/* ---- Feeding ---- */

/* A total needs no such check: the feed knows that it has gained nothing. */
static bool admit_once(struct feed *feed, struct feed_series series, const struct point *point,
                       uint64_t instance)
{
    if (series.kind == POINT_TOTAL || series.kind == POINT_HISTOGRAM_TOTAL ||
        point->figures.unix_ns == 0)
        return true;
    struct text figures = {(const char *)&point->figures, sizeof point->figures};
    uint64_t hash = feed_hash(figures, feed_hash(intake_key(feed->intake, series.slot), instance));
    return feed_admit_once(feed, series, hash, seconds_of(point->figures.unix_ns));
}

static void add_histogram(struct otlp_points *points, struct feed *feed, struct feed_series series,
                          const struct point *point, struct point_origin origin)
{
    struct histogram bins;
    const char *lack = point->exponential ? otlp_buckets_read(point->exponential, &bins) : NULL;
    if (lack && !*points->warning.text)
        error_format(&points->warning, REASON(UNSUPPORTED),
                     "\"%s\" was counted without quantiles, since %s",
                     TEXT_EXCERPT(key_text(&points->name.key)), lack);
    struct point_histogram histogram = {point->figures.count, point->figures.value,
                                        point->figures.min, point->figures.max,
                                        point->exponential && !lack ? &bins : NULL};
    feed_add_histogram(feed, series, histogram, origin);
}

static bool add_point(struct otlp_points *points, const struct otlp_record *record,
                      struct feed *feed, struct arena *arena, struct error *error)
{
    const struct otlp_heads *heads = &record->heads;
    enum point_kind kind;
    struct point point;
    if (!use_head(points, &points->resource, heads->resource, keep_resource, arena, error) ||
        !use_head(points, &points->scope, heads->scope, keep_scope, arena, error) ||
        !use_head(points, &points->temporality, heads->temporality, keep_number, arena, error) ||
        !use_head(points, &points->is_monotonic, heads->is_monotonic, keep_number, arena, error) ||
        !find_kind(points, heads->data, &kind, error) ||
        !read_point(points, record, &point, arena, error))
        return false;
    if (point.flags & FLAG_NO_RECORDED_VALUE)
        return true;

    struct otlp_tags tags;
    struct feed_series series;
    tags.count = 0;
    if (!check_point(&point, error) ||
        !otlp_tags_of_point(&tags, point.attributes, point.attribute_count, arena, error) ||
        !otlp_tags_inherit(&tags, key_text(&points->resource.key), error) ||
        !feed_hold(feed, key_text(&points->name.key), tags.at, tags.count, kind, &series, error))
        return false;
    struct point_origin origin = origin_of(points, &point);
    if (admit_once(feed, series, &point, origin.process ^ origin.instance)) {
        if (point.is_histogram)
            add_histogram(points, feed, series, &point, origin);
        else
            feed_add(feed, series, point.figures.value, origin);
    }
    feed_release(feed, series);
    return true;
}

static bool add_record(struct otlp_points *points, const struct otlp_record *record,
                       struct feed *feed, struct arena *arena, struct error *error)
{
    if (record->fault)
        return error_set(error, REASON(MALFORMED_FRAME),
                         "not OTLP's metrics in %s, at byte %td: %s", points->form->name,
                         record->fault_at - points->body, record->fault);
    if (!use_head(points, &points->name, record->heads.name, keep_name, arena, error))
        return false;
    return add_point(points, record, feed, arena, error) ||
           error_wrap(error, "\"%s\"", TEXT_EXCERPT(key_text(&points->name.key)));
}

void otlp_points_add(struct otlp_points *points, const struct otlp_record *record,
                     struct feed *feed, struct arena *arena)
{
    struct error error;
    if (!add_record(points, record, feed, arena, &error))
        tally_add(&feed->intake->refusals, &error, 1);
    arena_reset(arena);
}

bool otlp_points_is_before(const struct otlp_points *points, const struct otlp_record *record,
                           double unix_seconds, struct arena *arena)
{
    struct point point;
    struct error error;
    bool is_before = !record->fault && read_point(points, record, &point, arena, &error) &&
                     seconds_of(point.figures.unix_ns) < unix_seconds;
    arena_reset(arena);
    return is_before;
}
