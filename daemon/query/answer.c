#include "daemon/query/answer.h"

#include "daemon/query/coverage.h"
#include "daemon/query/statistics.h"
#include "daemon/query/timeline.h"

#define PAGE_MAX_SERIES 1024u
#define PAGE_MAX_BYTES (512u << 10) /* in memory; far fewer on the wire */
#define TIMELINE_MAX_BUCKETS 10000u
#define TIMELINE_MAX_WIRE_BYTES (3u << 20)
#define BUCKET_WIRE_BYTES 128u /* without its quantiles */
/* The budget of one step, counted in keys looked at and buckets read. */
#define STEP_MAX_WORK 8192u
#define WORK_SKETCH_BYTES 32u /* merging this much of a sketch counts as one of those */

static bool init_grouping(struct answer *answer, const Welford__Query *query, struct error *error)
{
    struct grouping *grouping = &answer->grouping;
    if (query->n_by > KEY_MAX_TAGS)
        return error_set(error, REASON(BAD_REQUEST), "%zu tags to group by; the limit is %d",
                         query->n_by, KEY_MAX_TAGS);
    grouping->by = ARENA_ARRAY(&answer->arena, struct text, query->n_by);
    for (size_t i = 0; i < query->n_by; i++) {
        struct text tag = text_of_bytes(query->by[i]);
        if (!selector_check_tag_key(tag, error))
            return false;
        if (!grouping_names(grouping, tag))
            grouping->by[grouping->count++] =
                (struct text){arena_copy(&answer->arena, tag.data, tag.size), tag.size};
    }
    grouping->timeline = answer->period.has_timeline ? &answer->timeline : NULL;
    grouping->has_sketches = !query->skip_sketches;
    grouping->has_stand_ins = answer->period.compares;
    answer->merges = query->merge || query->n_by > 0;
    return true;
}

static bool init_comparison(struct answer *answer, const Welford__Query *query, struct error *error)
{
    if (query->n_by == 0)
        return error_set(error, REASON(BAD_REQUEST), "a comparison needs a tag to group by");
    return criterion_init(&answer->criterion, query->compare, error);
}

bool answer_init(struct answer *answer, const Welford__Query *query,
                 const struct snapshot *snapshot, struct error *error)
{
    *answer = (struct answer){0};
    if (!period_init(&answer->period, query, snapshot, error))
        return false;
    if (query->compare && !init_comparison(answer, query, error))
        return false;
    return init_grouping(answer, query, error) && detail_init(&answer->detail, query, error) &&
           selector_compile(&answer->selector, text_of_bytes(query->pattern), query->tags,
                            query->n_tags, &answer->arena, error);
}

void answer_begin(struct answer *answer, const struct snapshot *snapshot, struct past *past)
{
    answer_end(answer);
    answer->window = window_open(snapshot, answer->period, past);
    if (answer->period.has_timeline)
        timeline_lay_out(&answer->timeline, &answer->window, answer->period.step_ms);
    walk_begin(&answer->walk, &answer->window, &answer->selector);
    answer->has_start = !window_has_earlier(&answer->window);
    answer->left_out = 0;
    if (answer->period.compares)
        lineup_begin(&answer->lineup, &answer->criterion, &answer->window, &answer->grouping,
                     &answer->groups);
}

/* One step's work. */
struct step {
    struct answer *answer;
    struct arena *arena;
    Welford__Answer *page;
    size_t budget, bytes_before;
    uint32_t bucket_count; /* of the timeline */
};

static bool page_is_full(const struct step *step)
{
    return step->page->n_series >= PAGE_MAX_SERIES ||
           (step->page->n_series > 0 && step->budget == 0) ||
           step->arena->total - step->bytes_before >= PAGE_MAX_BYTES;
}

static void spend(struct step *step, size_t work)
{
    step->budget -= size_min(step->budget, work);
}

static Welford__Statistics *put(struct step *step, const struct group *group)
{
    spend(step, group_sketch_bytes(group, step->bucket_count) / WORK_SKETCH_BYTES);
    return step->page->series[step->page->n_series++] =
               statistics_describe(group, &step->answer->window, &step->answer->timeline,
                                   &step->answer->detail, step->arena);
}

/* A comparison reads the sketches that its statistic needs, even if the query skips them. */
static struct group read_series(struct step *step)
{
    struct answer *answer = step->answer;
    struct grouping grouping = answer->grouping;
    grouping.has_sketches |= answer->period.compares &&
                             statistic_needs_sketch(criterion_statistic(
                                 &answer->criterion, key_metric_type(key_view(answer->walk.key))));
    struct group series = group_of_series(&answer->walk, &grouping);
    size_t reads = answer->walk.reads;
    size_t bytes = (reads + 1) * sketch_view(&series.sketch).size + answer->walk.stand_in_bytes;
    spend(step, reads + (series.buckets ? step->bucket_count : 0) + bytes / WORK_SKETCH_BYTES);
    return series;
}

/* The next series with samples in the window, or that a comparison counts as 0. False if the budget
 * or the walk has ended. */
static bool next_series(struct step *step, struct group *series)
{
    struct answer *answer = step->answer;
    *series = answer->held_back;
    answer->held_back = (struct group){0};
    if (series->key)
        return true;
    do {
        if (!walk_next(&answer->walk, &step->budget))
            return false;
        *series = read_series(step);
    } while (moments_are_empty(&series->moments) &&
             !(answer->period.compares && lineup_takes_idle(&answer->lineup, &answer->walk)));
    return true;
}

static void list_series(struct step *step)
{
    for (struct group series; !page_is_full(step) && next_series(step, &series);) {
        put(step, &series);
        group_free(&series, step->bucket_count);
    }
    step->page->more = !step->answer->walk.ended;
}

static struct text gathered_name(const struct answer *answer)
{
    return key_name(key_view(answer->groups.list.at[0].key));
}

static void add_series(struct step *step, struct text key, struct group *series)
{
    struct answer *answer = step->answer;
    size_t reads = 0;
    size_t sketch_bytes = answer->period.compares
                              ? lineup_add(&answer->lineup, key, series, &answer->walk, &reads)
                              : groups_add(&answer->groups, key, series, step->bucket_count);
    spend(step, reads + sketch_bytes / WORK_SKETCH_BYTES);
}

/* Adds series to the groups while the budget lasts. Sets `gathered` once the groups have every
 * series of one name. */
static void gather(struct step *step)
{
    struct answer *answer = step->answer;
    for (struct group series; !answer->gathered && next_series(step, &series);) {
        struct key_buffer key;
        if (!grouping_key(&answer->grouping, key_view(series.key), &key) &&
            answer->period.compares) {
            answer->left_out += !moments_are_empty(&series.moments);
            group_free(&series, step->bucket_count);
        } else if (answer->groups.list.count > 0 &&
                   !text_equal(key_name(key_text(&key)), gathered_name(answer))) {
            answer->held_back = series;
            answer->gathered = true;
        } else {
            add_series(step, key_text(&key), &series);
        }
    }
    answer->gathered |= answer->walk.ended;
    order_seek(&answer->next_group, answer->groups.order, text_of(""));
}

static void list_groups(struct step *step)
{
    struct answer *answer = step->answer;
    step->page->more = true;
    while (step->page->more && !page_is_full(step)) {
        if (!answer->gathered)
            gather(step);
        if (!answer->gathered)
            return;
        const struct key *key = order_next(&answer->next_group);
        if (key) {
            put(step, &answer->groups.list.at[key->id]);
        } else {
            groups_clear(&answer->groups);
            answer->gathered = false;
            step->page->more = answer->held_back.key != NULL;
        }
    }
}

static bool check_comparable(const struct answer *answer, struct error *error)
{
    if (answer->groups.list.count > COMPARE_MAX_GROUPS)
        return error_set(error, REASON(BAD_REQUEST), "a comparison takes at most %d groups",
                         COMPARE_MAX_GROUPS);
    if (answer->held_back.key)
        return error_set(error, REASON(BAD_REQUEST),
                         "a comparison takes one name, and this matches \"%s\" and \"%s\"",
                         TEXT_EXCERPT(gathered_name(answer)),
                         TEXT_EXCERPT(key_name(key_view(answer->held_back.key))));
    return true;
}

/* Takes the comparison on while the budget lasts. Once it is judged, the page has it. */
static bool judge(struct step *step, struct error *error)
{
    struct answer *answer = step->answer;
    struct lineup *lineup = &answer->lineup;
    if (!lineup->is_closed) {
        gather(step);
        if (!check_comparable(answer, error))
            return false;
        if (!answer->gathered)
            return true;
        if (!lineup_close(lineup, &answer->selector, error))
            return false;
    }
    while (step->budget > 0 && !lineup_is_estimated(lineup))
        spend(step, 1 + lineup_estimate(lineup) / WORK_SKETCH_BYTES);
    if (!lineup_is_estimated(lineup))
        return true;
    step->page->comparison = arena_message(step->arena, &welford__comparison__descriptor);
    step->page->comparison->left_out = answer->left_out;
    return lineup_judge(lineup, step->page->comparison, step->arena, error);
}

static bool list_standings(struct step *step, struct error *error)
{
    struct answer *answer = step->answer;
    if (!answer->lineup.is_judged && !judge(step, error))
        return false;
    if (!answer->lineup.is_judged) {
        step->page = NULL;
        return true;
    }
    size_t listed = answer->lineup.standings.count;
    if (answer->criterion.options.top > 0)
        listed = size_min(listed, answer->criterion.options.top);
    while (answer->standings_sent < listed && !page_is_full(step)) {
        const struct standing *standing = &answer->lineup.standings.at[answer->standings_sent++];
        Welford__Statistics *group = put(step, standing->group);
        if (standing->estimate->activity != ACTIVE)
            group->mean = NAN;
        group->value = standing->estimate->value.hi;
        group->score = standing->score;
        group->odd = standing->verdict == VERDICT_ODD;
        group->slight = standing->verdict == VERDICT_SLIGHT;
        group->apart = standing->verdict == VERDICT_APART;
    }
    step->page->more = answer->standings_sent < listed;
    return true;
}

/* Moves the window's start back for series with samples dated before the cluster began (see
 * window.h). Returns false if the budget ended first. */
static bool find_window_start(struct step *step)
{
    struct answer *answer = step->answer;
    struct walk *walk = &answer->walk;
    while (!answer->has_start) {
        if (walk_next(walk, &step->budget)) {
            walk_reach_back(walk);
            spend(step, walk->reads);
        } else if (!walk->ended) {
            return false;
        }
        answer->has_start = walk->ended || !window_has_earlier(&answer->window);
        if (answer->has_start)
            walk_begin(walk, &answer->window, &answer->selector);
    }
    return true;
}

static Welford__Coverage *describe_coverage(struct answer *answer, int64_t now_us,
                                            struct arena *arena)
{
    struct window *window = &answer->window;
    Welford__Coverage *coverage =
        coverage_describe(window->snapshot, window_span(window), now_us, arena);
    coverage->window_ms = answer->period.window_ms;
    coverage->asked_from_unix_ms = answer->period.from_unix_ms;
    coverage->asked_to_unix_ms = answer->period.to_unix_ms;
    coverage->step_ms = answer->period.step_ms;
    coverage->no_keeper = answer->has_no_keeper && (!window->whole || answer->period.has_timeline);
    coverage->clipped = window_is_clipped(window) || coverage->no_keeper;
    int64_t lost_ms = spans_keep_within(&window->gaps, window_span(window));
    coverage->n_gaps = coverage_list_spans(snapshot_unix_ms(window->snapshot, 0), &window->gaps,
                                           arena, &coverage->gaps);
    if (lost_ms > 0)
        coverage->uncovered +=
            (1 - coverage->uncovered) * (double)lost_ms / (double)window_length_ms(window);
    return coverage;
}

/* A series goes in one frame, with all its buckets. */
static bool check_timeline(const struct answer *answer, struct error *error)
{
    size_t bucket_bytes = BUCKET_WIRE_BYTES + 2 * sizeof(double) * answer->detail.quantiles.count;
    size_t most = size_min(TIMELINE_MAX_BUCKETS, TIMELINE_MAX_WIRE_BYTES / bucket_bytes);
    return answer->timeline.count <= most ||
           error_set(error, REASON(BAD_REQUEST),
                     "a timeline of %zu buckets; the limit is %zu. Ask for a longer step or a "
                     "shorter span",
                     answer->timeline.count, most);
}

bool answer_step(struct answer *answer, int64_t now_us, struct arena *arena, Welford__Answer **page,
                 struct error *error)
{
    if (!check_timeline(answer, error))
        return false;
    struct step step = {answer, arena, arena_message(arena, &welford__answer__descriptor),
                        STEP_MAX_WORK, .bucket_count = grouping_bucket_count(&answer->grouping)};
    step.page->series = ARENA_ARRAY(arena, Welford__Statistics *, PAGE_MAX_SERIES);
    step.bytes_before = arena->total;

    if (!find_window_start(&step))
        step.page = NULL;
    else if (!answer->merges)
        list_series(&step);
    else if (!answer->period.compares)
        list_groups(&step);
    else if (!list_standings(&step, error))
        return false;
    if (step.page && !answer->begun) {
        step.page->coverage = describe_coverage(answer, now_us, arena);
        answer->begun = true;
    }
    *page = step.page;
    return true;
}

void answer_end(struct answer *answer)
{
    groups_clear(&answer->groups);
    lineup_end(&answer->lineup);
    answer->standings_sent = 0;
    group_free(&answer->held_back, grouping_bucket_count(&answer->grouping));
    answer->held_back = (struct group){0};
    vec_free(&answer->timeline);
    window_close(&answer->window);
    answer->begun = answer->gathered = false;
}

void answer_free(struct answer *answer)
{
    answer_end(answer);
    arena_free(&answer->arena);
}
