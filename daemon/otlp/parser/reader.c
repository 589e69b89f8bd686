#include "daemon/otlp/parser/reader.h"

/* Work is counted in the bytes of points that could be decoded in the same time. */
#define STEP_WORK 4
#define RECORD_WORK 256
#define PASSED_BYTES_A_WORK 16
#define SEARCH_WORK (256u << 10)

static size_t work_of(const struct otlp_walk *walk)
{
    return walk->steps * STEP_WORK + walk->passed_bytes / PASSED_BYTES_A_WORK;
}

/* The heads that a record is the first to need are parsed with it. */
static size_t work_of_record(const struct otlp_record *record, const struct otlp_record *previous)
{
    size_t work = RECORD_WORK + record->point.value.size;
    const struct otlp_heads *own = &record->heads, *known = &previous->heads;
    const struct otlp_field *pairs[][2] = {
        {&own->resource, &known->resource},
        {&own->scope, &known->scope},
        {&own->name, &known->name},
        {&own->temporality, &known->temporality},
        {&own->is_monotonic, &known->is_monotonic},
    };
    for (size_t i = 0; i < LENGTH(pairs); i++)
        work += pairs[i][0]->value.data != pairs[i][1]->value.data ? pairs[i][0]->value.size : 0;
    return work;
}

/* A refusal of an empty body ends at 0, and is still to come. */
static bool is_after(const struct otlp_record *record, struct text body, size_t from)
{
    return from == 0 || record->end > body.data + from;
}

struct text otlp_reader_slice(struct otlp_reader *reader, struct text body, size_t from,
                              size_t size)
{
    struct otlp_walk *walk = &reader->walk;
    if (reader->has_slice)
        return reader->slice;
    if (!walk->form) {
        otlp_walk_start(walk, reader->form, body);
        reader->points.form = reader->form;
        reader->points.body = body.data;
    }
    const char *start = body.data + from, *end = start;
    struct otlp_record record, previous = {0};
    size_t limit = work_of(walk) + size, record_work = 0;
    reader->records.count = 0;
    while (walk->depth > 0 && work_of(walk) + record_work < limit) {
        if (otlp_walk_step(walk, &record) && is_after(&record, body, from)) {
            vec_push(&reader->records, record);
            record_work += work_of_record(&record, &previous);
            previous = record;
            end = record.end;
        }
    }
    reader->has_slice = true;
    reader->slice =
        (struct text){start, walk->depth > 0 ? (size_t)(end - start) : body.size - from};
    return reader->slice;
}

void otlp_reader_decode(struct otlp_reader *reader, struct feed *feed)
{
    struct arena arena = {0};
    for (size_t i = 0; i < reader->records.count; i++)
        otlp_points_add(&reader->points, &reader->records.at[i], feed, &arena);
    arena_free(&arena);
    reader->has_slice = false;
}

bool otlp_reader_has_dated(const struct otlp_reader *reader, double unix_seconds)
{
    struct arena arena = {0};
    size_t i = 0;
    while (i < reader->records.count &&
           !otlp_points_is_before(&reader->points, &reader->records.at[i], unix_seconds, &arena))
        i++;
    arena_free(&arena);
    return i < reader->records.count;
}

bool otlp_body_has_dated(const struct otlp_form *form, struct text body, double unix_seconds)
{
    struct otlp_reader reader = {.form = form};
    otlp_reader_slice(&reader, body, 0, SEARCH_WORK);
    bool has_dated = reader.walk.depth > 0 || otlp_reader_has_dated(&reader, unix_seconds);
    otlp_reader_free(&reader);
    return has_dated;
}

uint64_t otlp_body_count(const struct otlp_form *form, struct text body, size_t from)
{
    struct otlp_walk walk;
    struct otlp_record record;
    uint64_t count = 0;
    for (otlp_walk_start(&walk, form, body); walk.depth > 0;)
        count += otlp_walk_step(&walk, &record) && is_after(&record, body, from);
    return count;
}

void otlp_reader_free(struct otlp_reader *reader)
{
    vec_free(&reader->records);
}
