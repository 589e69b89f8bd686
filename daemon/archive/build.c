#include "daemon/archive/build.h"

#define STEP_WORK 16384u

struct sum {
    struct moments moments;
    struct sketch sketch;
};

/* ---- Buckets ---- */

static int64_t step_of(const struct build *build, struct time_span span)
{
    return grid_bucket(&build->grid, build->width_ms, span_middle_ms(span)).from_ms;
}

/* The first bucket whose step does not begin before that one. */
static size_t find_bucket(const struct build *build, int64_t step_ms)
{
    size_t at = 0;
    while (at < build->steps_ms.count && build->steps_ms.at[at] < step_ms)
        at++;
    return at;
}

/* An input's bucket goes whole into the step that has its middle. */
static void add_span(struct build *build, struct time_span span)
{
    int64_t step_ms = step_of(build, span);
    size_t at = find_bucket(build, step_ms);
    if (at == build->steps_ms.count || build->steps_ms.at[at] != step_ms) {
        vec_insert(&build->steps_ms, at, step_ms);
        vec_insert(&build->buckets, at, span);
    }
    build->buckets.at[at] = span_union(build->buckets.at[at], span);
    build->span = span_union(build->span, span);
}

/* ---- Inputs ---- */

static void add_unfiled(struct build *build, const struct retired *retired, uint64_t epoch,
                        struct time_span period)
{
    VEC(const struct unfiled *) list = {0};
    for (size_t i = 0; i < retired->unfiled_count && retired->unfiled[i].epoch <= epoch; i++) {
        const struct unfiled *unfiled = &retired->unfiled[i];
        int64_t middle_ms = span_middle_ms(unfiled->span);
        if (unfiled->series.size > 0 && middle_ms >= period.from_ms && middle_ms < period.to_ms) {
            vec_push(&list, unfiled);
            add_span(build, unfiled->span);
        }
    }
    merge_add_unfiled(&build->merge, list.at, list.count, NULL);
    vec_free(&list);
}

static bool add_file(struct build *build, const Piece__File *file, struct vault *vault)
{
    struct volume *volume = vault_hold(vault, file->digest);
    if (!volume)
        return false;
    vec_push(&build->inputs, volume);
    if (volume->is_damaged)
        return false;
    merge_add_volume(&build->merge, volume, file->epoch);
    for (size_t i = 0; i < volume->contents->n_from_ms; i++)
        add_span(build,
                 (struct time_span){volume->contents->from_ms[i], volume->contents->to_ms[i]});
    build->is_checking = build->inputs.count == 1 && file->width_ms == build->width_ms;
    return true;
}

bool build_begin(struct build *build, const struct snapshot *snapshot,
                 const Piece__Catalog *catalog, uint32_t recipe, struct vault *vault)
{
    const Piece__Filing *filing = catalog->filing;
    *build = (struct build){
        .span = {INT64_MAX, INT64_MIN},
        .writer.buckets = &build->buckets,
        .grid = {.began_ms = filing->began_ms},
        .width_ms = filing->recipes[recipe]->width_ms,
    };
    merge_add_deletions(&build->merge, catalog, filing->epoch);
    if (filing->takes_unfiled)
        add_unfiled(build, &snapshot->retired, filing->epoch, SPAN_OF(filing->recipes[recipe]));
    for (size_t i = 0; i < catalog->n_files; i++)
        if (catalog->files[i]->recipe == recipe + 1 && !add_file(build, catalog->files[i], vault))
            return false;
    build->sums = must_zalloc(build->buckets.count * sizeof *build->sums);
    merge_begin(&build->merge, NULL);
    return true;
}

/* ---- Series ---- */

static void write_series(struct build *build, struct text key, size_t *budget)
{
    for (struct record record; merge_read(&build->merge, &record);) {
        struct sum *sum = &build->sums[find_bucket(build, step_of(build, record.span))];
        moments_combine(&sum->moments, &record.moments);
        sketch_combine(&sum->sketch, record.sketch);
        *budget -= size_min(*budget, 1 + record.sketch.size / sizeof record.moments);
    }
    for (size_t at = 0; at < build->buckets.count; at++) {
        struct sum *sum = &build->sums[at];
        if (moments_are_empty(&sum->moments))
            continue;
        volume_writer_add(&build->writer, at, &sum->moments, sketch_view(&sum->sketch));
        sketch_free(&sum->sketch);
        *sum = (struct sum){0};
    }
    volume_writer_end_series(&build->writer, key);
}

/* Most deletes match nothing in most files. Reading the keys shows that, and spares the rewriting.
 */
static void check_for_deleted(struct build *build)
{
    size_t budget = STEP_WORK;
    while (merge_next(&build->merge, &budget, &(struct text){0}))
        continue;
    if (build->merge.has_deleted) {
        build->is_checking = false;
        merge_begin(&build->merge, NULL);
    } else if (build->merge.ended) {
        build->unchanged = build->inputs.at[0];
        build->is_done = true;
    }
}

bool build_step(struct build *build)
{
    if (build->is_checking) {
        check_for_deleted(build);
        return !merge_has_failed(&build->merge);
    }
    size_t budget = STEP_WORK;
    for (struct text key; merge_next(&build->merge, &budget, &key);)
        write_series(build, key, &budget);
    build->is_done = build->merge.ended;
    if (build->is_done)
        volume_writer_finish(&build->writer);
    return !merge_has_failed(&build->merge);
}

void build_free(struct build *build)
{
    merge_free(&build->merge);
    for (size_t i = 0; i < build->inputs.count; i++)
        volume_release(build->inputs.at[i]);
    vec_free(&build->inputs);
    volume_writer_free(&build->writer);
    vec_free(&build->steps_ms);
    vec_free(&build->buckets);
    free(build->sums);
    *build = (struct build){0};
}
