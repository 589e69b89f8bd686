#include "daemon/tree/filing.h"

/* Unfiled samples go to files this many intervals after the last did, or at once if they are many.
 * So a steady trickle of late samples makes few files. */
#define FILING_INTERVALS 10
/* A filing that failed on every keeper is tried again after this many intervals. */
#define RETRY_INTERVALS 30
/* Unfiled samples are given up once they pass this size, and none could be filed for this long. */
#define GIVE_UP_BYTES (256u << 20)
#define GIVE_UP_MS HOUR_MS
/* Age moves the archive's start over samples at most this many times as fast as the job runs. So a
 * wall clock that is weeks ahead for a while does not wipe the archive out. */
#define MOST_AGEING 24
/* Each file takes a descriptor. Past this many, merges have all the keepers' time. */
#define MANY_FILES 800

void filing_begin(struct filing *filing, const struct snapshot *state, const struct roster *roster,
                  int64_t patience_ms)
{
    *filing = (struct filing){state, roster, .patience_ms = patience_ms};
    filing->aged_unix_ms = grid_by_wall(&state->history.grid).archive_from_ms;
    catalog_decode(&filing->catalog, &state->retired);
}

void filing_free(struct filing *filing)
{
    catalog_free(&filing->catalog);
}

/* ---- The keepers ---- */

struct keepers {
    const Piece__Holding *holdings[MAX_KEEPERS]; /* of those that have reported in this job */
    size_t count, silent;
};

static struct keepers find_keepers(const struct roster *roster)
{
    struct keepers keepers = {0};
    for (size_t i = 0; i < roster->members.count; i++) {
        const Piece__Member *member = roster->members.at[i];
        if (member->keeper && member->holding)
            keepers.holdings[keepers.count++] = member->holding;
        else
            keepers.silent += (bool)member->keeper;
    }
    return keepers;
}

/* The keeper that lacks fewest files, or NULL if none has reported. */
static const Piece__Holding *find_maker(const struct keepers *keepers)
{
    const Piece__Holding *best = NULL;
    for (size_t i = 0; i < keepers->count; i++)
        if (!best || keepers->holdings[i]->n_lacking < best->n_lacking)
            best = keepers->holdings[i];
    return best;
}

/* ---- Deletes ---- */

/* Whether the deletes that wait take this share of either limit. */
static bool has_deletions(const struct catalog *catalog, double share)
{
    size_t bytes = 0;
    for (size_t i = 0; i < catalog->deletions.count; i++)
        bytes += catalog->deletions.at[i].request.len;
    return (double)catalog->deletions.count >= share * FILING_MAX_DELETIONS ||
           (double)bytes >= share * FILING_MAX_DELETION_BYTES;
}

bool filing_delete(struct filing *filing, const Welford__Delete *request, struct error *error)
{
    struct catalog *catalog = &filing->catalog;
    if (retired_is_empty(&filing->state->retired))
        return true;
    if (has_deletions(catalog, 1))
        return error_set(error, REASON(OVERLOADED),
                         "%zu earlier deletes have yet to be cut out of the archive's files. Try "
                         "again in a few minutes, and let one pattern match many series",
                         catalog->deletions.count);
    Piece__Deletion deletion = PIECE__DELETION__INIT;
    deletion.epoch = filing->state->epoch;
    deletion.request.data = must_alloc(welford__delete__get_packed_size(request));
    deletion.request.len = welford__delete__pack(request, deletion.request.data);
    vec_push(&catalog->deletions, deletion);
    filing->has_changed = true;
    return true;
}

static void drop_finished_deletions(struct filing *filing)
{
    struct catalog *catalog = &filing->catalog;
    const struct retired *retired = &filing->state->retired;
    uint64_t epoch = UINT64_MAX; /* all that is left has undergone the deletes up to this one */
    for (size_t i = 0; i < catalog->files.count; i++)
        epoch = size_min(epoch, catalog->files.at[i].epoch);
    for (size_t i = 0; i < retired->unfiled_count; i++)
        if (retired->unfiled[i].epoch > catalog->filed_epoch)
            epoch = size_min(epoch, retired->unfiled[i].epoch - 1);
    size_t count = 0;
    for (; count < catalog->deletions.count && catalog->deletions.at[count].epoch <= epoch; count++)
        free(catalog->deletions.at[count].request.data);
    vec_remove(&catalog->deletions, 0, count);
    filing->has_changed |= count > 0;
}

/* ---- Files that go ---- */

static void drop_file(struct filing *filing, size_t place)
{
    if (filing->catalog.files.at[place].recipe > 0)
        catalog_end_filing(&filing->catalog);
    vec_remove(&filing->catalog.files, place, 1);
    filing->has_changed = true;
}

/* Where the oldest samples begin, by the wall clock; or INT64_MAX. */
static int64_t oldest_ms(const struct filing *filing)
{
    const struct snapshot *state = filing->state;
    int64_t from_ms = INT64_MAX;
    if (state->history.bucket_count > 0)
        from_ms = snapshot_unix_ms(state, state->history.buckets[0].span.from_ms);
    for (size_t i = 0; i < filing->catalog.files.count; i++)
        from_ms = int64_min(from_ms, filing->catalog.files.at[i].from_ms);
    return int64_min(from_ms, retired_unfiled_from_ms(&state->retired));
}

static int64_t reach_by_age(struct filing *filing, int64_t clock_ms, int64_t unix_ms)
{
    int64_t run_ms = filing->aged_at_ms ? clock_ms - filing->aged_at_ms : 0;
    int64_t most_ms = int64_max(filing->aged_unix_ms + MOST_AGEING * run_ms, oldest_ms(filing));
    int64_t aged_ms = int64_min(unix_ms - filing->state->history.grid.archive_ms, most_ms);
    filing->aged_unix_ms = aged_ms;
    filing->aged_at_ms = clock_ms;
    return aged_ms - aged_ms % HOUR_MS;
}

/* The archive reaches as far as the keeper with the most room can hold. */
int64_t filing_reach(struct filing *filing, int64_t clock_ms, int64_t unix_ms)
{
    struct grid wall = grid_by_wall(&filing->state->history.grid);
    struct keepers keepers = find_keepers(filing->roster);
    int64_t room_ms = keepers.count > 0 && keepers.silent == 0 ? wall.from_ms : 0;
    for (size_t i = 0; i < keepers.count; i++)
        room_ms = int64_min(room_ms, keepers.holdings[i]->room_from_ms);
    if (room_ms > wall.archive_from_ms) {
        filing->has_made_room = true;
        filing->unfiled_due_ms = filing->merge_due_ms = 0;
    }
    return int64_max(int64_max(wall.archive_from_ms, room_ms),
                     reach_by_age(filing, clock_ms, unix_ms));
}

static void drop_oldest(struct filing *filing)
{
    struct catalog *catalog = &filing->catalog;
    int64_t from_ms = grid_by_wall(&filing->state->history.grid).archive_from_ms;
    for (size_t i = catalog->files.count; i-- > 0;)
        if (catalog->files.at[i].to_ms <= from_ms)
            drop_file(filing, i);
    size_t old_gaps = spans_find(&catalog->gaps, from_ms);
    vec_remove(&catalog->gaps, 0, old_gaps);
    filing->has_changed |= old_gaps > 0;
}

/* A file that no node has whole stays listed, as an absent keeper may bring it. But no delete can
 * be cut out of it, so it becomes a gap before deletes would be refused. */
static void drop_lost(struct filing *filing)
{
    struct catalog *catalog = &filing->catalog;
    if (!has_deletions(catalog, 0.5))
        return;
    for (size_t i = catalog->files.count; i-- > 0;) {
        if (!members_have_lost_file(filing->roster->members.at, filing->roster->members.count,
                                    catalog->files.at[i].digest))
            continue;
        catalog_add_gap(catalog, SPAN_OF(&catalog->files.at[i]));
        drop_file(filing, i);
    }
}

/* ---- A filing's end ---- */

/* Takes the samples that were unfiled up to `epoch` off the list. Those that are missing become
 * gaps, and so do all if they are given up. */
static void close_unfiled(struct filing *filing, uint64_t epoch, bool gives_up)
{
    struct catalog *catalog = &filing->catalog;
    const struct retired *retired = &filing->state->retired;
    for (size_t i = 0; i < retired->unfiled_count && retired->unfiled[i].epoch <= epoch; i++)
        if (gives_up || retired->unfiled[i].series.size == 0)
            catalog_add_gap(catalog, retired->unfiled[i].span);
    catalog->filed_epoch = epoch;
    filing->filed_ms = filing->state->clock_ms;
    filing->has_changed = true;
}

/* An output takes the place of its first input, so a period's files stay in the order of arrival.
 */
static void replace_inputs(struct catalog *catalog, uint32_t recipe, Piece__File output)
{
    size_t place = catalog->files.count;
    for (size_t i = place; i-- > 0;) {
        if (catalog->files.at[i].recipe == recipe) {
            vec_remove(&catalog->files, i, 1);
            place = i;
        }
    }
    if (output.digest)
        vec_insert(&catalog->files, place, output);
}

static void list_made(struct filing *filing, const Piece__Holding *maker)
{
    struct catalog *catalog = &filing->catalog;
    for (uint32_t i = 0; i < maker->n_made; i++) {
        Piece__File output = catalog_copy_file(maker->made[i]);
        output.epoch = catalog->filing.epoch;
        output.made_ms = filing->state->clock_ms;
        replace_inputs(catalog, i + 1, output);
    }
    if (catalog->filing.takes_unfiled)
        close_unfiled(filing, catalog->filing.epoch, false);
}

/* A keeper that fails or is slow fetches the files later. */
static void await_filing(struct filing *filing, const struct keepers *keepers)
{
    struct catalog *catalog = &filing->catalog;
    int64_t now_ms = filing->state->clock_ms;
    const Piece__Holding *maker = NULL;
    size_t finished = 0;
    for (size_t i = 0; i < keepers->count; i++) {
        const Piece__Holding *holding = keepers->holdings[i];
        if (holding->filing_epoch != catalog->filing.epoch)
            continue;
        finished++;
        maker = !maker && holding->n_made == catalog->recipes.count ? holding : maker;
    }
    if (finished > 0 && filing->first_report_ms == 0)
        filing->first_report_ms = now_ms;
    bool is_overdue = finished > 0 && now_ms - filing->first_report_ms >=
                                          filing->patience_ms * (maker ? 1 : RETRY_INTERVALS);
    if (finished == 0 || (finished < keepers->count + keepers->silent && !is_overdue))
        return;
    if (maker)
        list_made(filing, maker);
    else if (!filing->has_made_room)
        *(catalog->filing.takes_unfiled ? &filing->unfiled_due_ms : &filing->merge_due_ms) =
            now_ms + RETRY_INTERVALS * filing->state->interval_ms;
    catalog_end_filing(catalog);
    filing->has_changed = true;
}

static void give_up_if_stuck(struct filing *filing)
{
    const struct snapshot *state = filing->state;
    if (state->retired.unfiled_count == 0 || filing->filed_ms == 0)
        filing->filed_ms = state->clock_ms;
    if (state->retired.unfiled_bytes < GIVE_UP_BYTES ||
        state->clock_ms - filing->filed_ms < GIVE_UP_MS)
        return;
    catalog_end_filing(&filing->catalog);
    close_unfiled(filing, state->epoch, true);
}

/* ---- A filing's beginning ---- */

static bool is_unfiled_due(const struct filing *filing)
{
    const struct snapshot *state = filing->state;
    int64_t due_ms = filing->taken_ms + FILING_INTERVALS * state->interval_ms;
    return state->retired.unfiled_count > 0 && state->clock_ms >= filing->unfiled_due_ms &&
           (state->clock_ms >= due_ms || state->retired.unfiled_bytes >= FILING_MANY_BYTES);
}

/* The two kinds take turns, so that a long backfill is merged as it comes. */
static void order_filing(struct filing *filing, const Piece__Holding *maker)
{
    struct catalog *catalog = &filing->catalog;
    const struct snapshot *state = filing->state;
    bool is_due = is_unfiled_due(filing);
    if (state->clock_ms >= filing->merge_due_ms &&
        (!is_due || catalog->filing.takes_unfiled || catalog->files.count > MANY_FILES))
        recipes_add_merges(catalog, state, maker);
    bool takes_unfiled = is_due && catalog->recipes.count == 0;
    if (takes_unfiled) {
        recipes_add_unfiled(catalog, state);
        filing->taken_ms = state->clock_ms;
    }
    if (takes_unfiled && catalog->recipes.count == 0)
        close_unfiled(filing, state->epoch, false);
    if (catalog->recipes.count == 0)
        return;
    catalog->filing.epoch = state->epoch;
    catalog->filing.takes_unfiled = takes_unfiled;
    catalog->filing.began_ms = grid_by_wall(&state->history.grid).began_ms;
    filing->first_report_ms = 0;
    filing->has_made_room = false;
    filing->has_changed = true;
}

struct piece *filing_advance(struct filing *filing)
{
    struct catalog *catalog = &filing->catalog;
    if (filing->state->history.grid.archive_ms == 0)
        return NULL;
    struct keepers keepers = find_keepers(filing->roster);
    drop_oldest(filing);
    const Piece__Holding *maker = find_maker(&keepers);
    if (catalog->recipes.count > 0) {
        await_filing(filing, &keepers);
    } else if (maker) {
        drop_lost(filing);
        order_filing(filing, maker);
    }
    give_up_if_stuck(filing);
    drop_finished_deletions(filing);
    if (!filing->has_changed)
        return NULL;
    filing->has_changed = false;
    return catalog_encode(catalog, filing->state->epoch);
}
