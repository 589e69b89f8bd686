#include "daemon/tree/recipes.h"

/* A period that still gets samples is merged once it has more files than an hour has buckets. */
#define OPEN_PERIOD_FILES 12
/* A period counts as complete once it has had no new file for this many intervals. */
#define QUIET_INTERVALS 30
/* A file is merged with others that are this share of its size, or whatever theirs if it is small.
 */
#define MERGE_SHARE 4
#define SMALL_FILE_BYTES (256u << 10)
/* No further recipe is added to a filing with this much input, so unfiled samples wait little. */
#define FILING_BYTES (256u << 20)
/* Nor to one with this share of the archive. Inputs stay until all outputs are made, and a keeper
 * that is at its bound gives up its oldest files for that room. */
#define FILING_SHARE 16
#define DISK_BLOCK_BYTES 4096

static Piece__Recipe period_of(const struct grid *grid, struct time_span span)
{
    int64_t fine_ms = grid_multiple(grid, DAY_MS, grid->clock_ms - ARCHIVE_FINE_AGE_MS).from_ms;
    bool is_fine = span_middle_ms(span) >= fine_ms;
    struct time_span period = grid_multiple(grid, is_fine ? HOUR_MS : DAY_MS, span_middle_ms(span));
    Piece__Recipe recipe = PIECE__RECIPE__INIT;
    recipe.from_ms = period.from_ms;
    recipe.to_ms = period.to_ms;
    recipe.width_ms = is_fine ? ARCHIVE_FINE_MS : HOUR_MS;
    return recipe;
}

void recipes_add_unfiled(struct catalog *catalog, const struct snapshot *state)
{
    struct grid wall = grid_by_wall(&state->history.grid);
    for (size_t i = 0; i < state->retired.unfiled_count; i++) {
        const struct unfiled *unfiled = &state->retired.unfiled[i];
        if (unfiled->series.size == 0 || unfiled->span.to_ms <= wall.archive_from_ms)
            continue;
        Piece__Recipe recipe = period_of(&wall, unfiled->span);
        size_t place = catalog->recipes.count;
        while (place > 0 && catalog->recipes.at[place - 1].from_ms < recipe.from_ms)
            place--;
        /* The newest come first, so that they have room if not all do. */
        if (place == 0 || catalog->recipes.at[place - 1].from_ms != recipe.from_ms)
            vec_insert(&catalog->recipes, place, recipe);
    }
}

/* ---- Merges ---- */

struct member {
    Piece__Recipe period;
    Piece__File *file;
};

/* Consecutive files of one period, in the catalog's order. */
struct stretch {
    const struct member *at;
    size_t count;
};

static int by_period(const void *a, const void *b)
{
    const struct member *first = a, *second = b;
    if (first->period.from_ms != second->period.from_ms)
        return first->period.from_ms > second->period.from_ms ? -1 : 1;
    return (first->file > second->file) - (first->file < second->file);
}

/* The longest stretch in which no file is much larger than the rest together. */
static struct stretch find_even_stretch(struct stretch period)
{
    struct stretch best = {period.at, 1};
    for (size_t first = 0; first < period.count; first++) {
        uint64_t total = 0, largest = 0;
        for (size_t count = 1; first + count <= period.count; count++) {
            uint64_t bytes = period.at[first + count - 1].file->bytes;
            total += bytes;
            largest = size_max(largest, bytes);
            if (count > best.count &&
                largest <= size_max(MERGE_SHARE * (total - largest), SMALL_FILE_BYTES))
                best = (struct stretch){period.at + first, count};
        }
    }
    return best;
}

/* The files of the period that are due to be made into one. There may be none. */
static struct stretch choose_inputs(struct stretch period, const struct snapshot *state,
                                    uint64_t deleted_epoch)
{
    bool is_complete =
        period.at->period.to_ms <= snapshot_unix_ms(state, state->history.grid.from_ms);
    const struct member *stalest = period.at;
    for (const struct member *member = period.at; member < period.at + period.count; member++) {
        if (member->file->width_ms < member->period.width_ms)
            return period;
        is_complete &=
            state->clock_ms - member->file->made_ms >= QUIET_INTERVALS * state->interval_ms;
        stalest = member->file->epoch < stalest->file->epoch ? member : stalest;
    }
    bool has_deleted = stalest->file->epoch < deleted_epoch;
    struct stretch even = find_even_stretch(period);
    if (even.count > 1 && (is_complete || has_deleted || period.count > OPEN_PERIOD_FILES))
        return even;
    return (struct stretch){stalest, has_deleted};
}

struct rewrite {
    struct stretch inputs;
    uint64_t epoch; /* of the first */
};

/* Merges come before files that only have deletes to undergo, and among those the stalest goes
 * first. So deletes that keep coming starve nothing. */
static int by_urgency(const void *a, const void *b)
{
    const struct rewrite *first = a, *second = b;
    if ((first->inputs.count > 1) != (second->inputs.count > 1))
        return first->inputs.count > 1 ? -1 : 1;
    if (first->epoch != second->epoch)
        return first->epoch < second->epoch ? -1 : 1;
    return by_period(first->inputs.at, second->inputs.at);
}

static uint64_t disk_bytes(const Piece__File *file)
{
    return size_max(file->bytes, DISK_BLOCK_BYTES);
}

/* Returns the bytes of the inputs. */
static uint64_t add_recipe(struct catalog *catalog, struct stretch inputs)
{
    vec_push(&catalog->recipes, inputs.at->period);
    uint64_t bytes = 0;
    for (size_t i = 0; i < inputs.count; i++) {
        inputs.at[i].file->recipe = (uint32_t)catalog->recipes.count;
        bytes += disk_bytes(inputs.at[i].file);
    }
    return bytes;
}

void recipes_add_merges(struct catalog *catalog, const struct snapshot *state,
                        const Piece__Holding *maker)
{
    struct grid wall = grid_by_wall(&state->history.grid);
    struct member *members = must_alloc(catalog->files.count * sizeof *members);
    size_t count = 0;
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < catalog->files.count; i++) {
        Piece__File *file = &catalog->files.at[i];
        total_bytes += disk_bytes(file);
        if (!holding_lacks(maker, file->digest))
            members[count++] = (struct member){period_of(&wall, SPAN_OF(file)), file};
    }
    qsort(members, count, sizeof *members, by_period);

    size_t deletions = catalog->deletions.count, merge_count = 0;
    uint64_t deleted_epoch = deletions ? catalog->deletions.at[deletions - 1].epoch : 0;
    struct rewrite *merges = must_alloc(count * sizeof *merges);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && members[end].period.from_ms == members[first].period.from_ms)
            end++;
        struct stretch inputs =
            choose_inputs((struct stretch){members + first, end - first}, state, deleted_epoch);
        if (inputs.count > 0)
            merges[merge_count++] = (struct rewrite){inputs, inputs.at->file->epoch};
    }
    qsort(merges, merge_count, sizeof *merges, by_urgency);
    uint64_t most_bytes = size_min(FILING_BYTES, total_bytes / FILING_SHARE);
    for (size_t i = 0, bytes = 0; i < merge_count && bytes < most_bytes; i++)
        bytes += add_recipe(catalog, merges[i].inputs);
    free(merges);
    free(members);
}
