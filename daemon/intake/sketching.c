#include "daemon/intake/sketching.h"

/* Changing a busy series' sketch costs as much as counting some thousand samples. So that many wait
 * for each series, up to these bounds. A sample takes 12 bytes as a note, and 4 in a pile. */
#define LONG_RUN 1024
#define MOST_NOTES (512u << 10)
#define MOST_PILES 16

#define LOOKAHEAD 8

static void add_slot(struct sketching *sketching, uint32_t slot)
{
    vec_extend(&sketching->places, (size_t)slot + 1);
    vec_push(&sketching->sketches, (struct slot_sketch){.slot = slot});
    sketching->places.at[slot] = (uint32_t)sketching->sketches.count;
}

static inline uint32_t place_of(struct sketching *sketching, uint32_t slot)
{
    if (slot >= sketching->places.count || sketching->places.at[slot] == 0)
        add_slot(sketching, slot);
    return sketching->places.at[slot] - 1;
}

static void stop_counting(struct sketching *sketching)
{
    if (sketching->counting)
        sketching->sketches.at[sketching->counting - 1].sketch = counter_end(&sketching->counter);
    sketching->counting = 0;
}

/* The counter stays with a sketch for as long as it can, since runs of one series often follow each
 * other. */
static struct counter *counter_for(struct sketching *sketching, const struct fold *fold,
                                   uint32_t place, double weight)
{
    if (sketching->counting != place + 1 || sketching->counter.weight != weight) {
        stop_counting(sketching);
        counter_begin(&sketching->counter, fold, sketching->sketches.at[place].sketch, weight);
        sketching->counting = place + 1;
    }
    return &sketching->counter;
}

/* A seal of many slots goes by their numbers. With places in that order, it reads each pile from
 * front to back. */
static void place_in_order(struct sketching *sketching)
{
    const uint32_t unplaced = UINT32_MAX;
    for (size_t i = 0; i < sketching->noted; i++) {
        uint32_t slot = sketching->noted_slots[i];
        vec_extend(&sketching->places, (size_t)slot + 1);
        if (sketching->places.at[slot] == 0)
            sketching->places.at[slot] = unplaced;
    }
    for (uint32_t slot = 0; slot < sketching->places.count; slot++)
        if (sketching->places.at[slot] == unplaced)
            add_slot(sketching, slot);
}

/* Begins a counting sort: turns the notes' slots into places, and returns where each place's notes
 * start, one entry late. Moving each on as its notes are sorted then gives a pile's `starts`. */
static uint32_t *count_by_place(struct sketching *sketching)
{
    size_t slot_count = sketching->places.count;
    if (sketching->noted >= slot_count / 8 && sketching->sketches.count <= slot_count / 2)
        place_in_order(sketching);
    uint32_t *places = sketching->noted_slots;
    for (size_t i = 0; i < sketching->noted; i++)
        places[i] = place_of(sketching, places[i]);
    uint32_t *starts = must_zalloc((sketching->sketches.count + 2) * sizeof *starts);
    for (size_t i = 0, count = sketching->noted; i < count; i++)
        starts[places[i] + 2]++;
    for (size_t place = 0; place < sketching->sketches.count; place++)
        starts[place + 2] += starts[place + 1];
    return starts;
}

static void count_notes(struct sketching *sketching, const struct fold *fold, uint32_t *starts)
{
    double *sorted = must_alloc(sketching->noted * sizeof *sorted);
    for (size_t i = 0; i < sketching->noted; i++)
        sorted[starts[sketching->noted_slots[i] + 1]++] = sketching->noted_values[i];
    for (uint32_t place = 0; place < sketching->sketches.count; place++)
        if (starts[place + 1] > starts[place])
            counter_add_f64(counter_for(sketching, fold, place, 1), sorted + starts[place],
                            starts[place + 1] - starts[place]);
    free(sorted);
    free(starts);
}

static void pile_notes(struct sketching *sketching, uint32_t *starts)
{
    int32_t *sorted = must_alloc(sketching->noted * sizeof *sorted);
    for (size_t done = 0; done < sketching->noted; done += LONG_RUN) {
        int32_t bins[LONG_RUN];
        size_t take = size_min(sketching->noted - done, LONG_RUN);
        for (size_t i = 0; i < take; i++) /* a fold would give them in another order */
            bins[i] = bin_of(sketching->noted_values[done + i]);
        for (size_t i = 0; i < take; i++)
            sorted[starts[sketching->noted_slots[done + i] + 1]++] = bins[i];
    }
    vec_push(&sketching->piles, ((struct pile){sorted, starts, sketching->sketches.count}));
}

static void empty_notes(struct sketching *sketching, const struct fold *fold)
{
    if (sketching->noted == 0)
        return;
    uint32_t *starts = count_by_place(sketching);
    if (sketching->noted >= sketching->sketches.count * (LONG_RUN / 2))
        count_notes(sketching, fold, starts);
    else
        pile_notes(sketching, starts);
    sketching->noted = 0;
}

/* A series' few samples from each pile are gathered, so that its sketch changes once. */
static void count_place(struct sketching *sketching, const struct fold *fold, uint32_t place)
{
    int32_t gathered[LONG_RUN];
    size_t count = 0;
    for (size_t i = 0; i < sketching->piles.count; i++) {
        const struct pile *pile = &sketching->piles.at[i];
        if (place >= pile->place_count)
            continue;
        const int32_t *bins = pile->bins + pile->starts[place];
        size_t size = pile->starts[place + 1] - pile->starts[place];
        if (count + size > LONG_RUN) {
            counter_add_bins(counter_for(sketching, fold, place, 1), bins, size);
        } else {
            memcpy(gathered + count, bins, size * sizeof *bins);
            count += size;
        }
    }
    if (count > 0)
        counter_add_bins(counter_for(sketching, fold, place, 1), gathered, count);
}

static void free_piles(struct sketching *sketching)
{
    for (size_t i = 0; i < sketching->piles.count; i++) {
        free(sketching->piles.at[i].bins);
        free(sketching->piles.at[i].starts);
    }
    vec_free(&sketching->piles);
}

static void count_piles(struct sketching *sketching, const struct fold *fold)
{
    for (uint32_t place = 0; sketching->piles.count > 0 && place < sketching->sketches.count;
         place++) {
        if (place + LOOKAHEAD < sketching->sketches.count)
            sketch_prefetch(&sketching->sketches.at[place + LOOKAHEAD].sketch);
        count_place(sketching, fold, place);
    }
    free_piles(sketching);
}

static void resize_notes(struct sketching *sketching, size_t capacity)
{
    free(sketching->noted_slots);
    free(sketching->noted_values);
    sketching->noted_slots = capacity ? must_alloc(capacity * sizeof(uint32_t)) : NULL;
    sketching->noted_values = capacity ? must_alloc(capacity * sizeof(double)) : NULL;
    sketching->capacity = capacity;
}

void sketching_make_room(struct sketching *sketching, const struct fold *fold)
{
    empty_notes(sketching, fold);
    if (sketching->piles.count == MOST_PILES)
        count_piles(sketching, fold);
    size_t wanted = size_min((sketching->sketches.count + 1) * LONG_RUN, MOST_NOTES);
    if (wanted > sketching->capacity)
        resize_notes(sketching, wanted);
}

void sketching_add_run(struct sketching *sketching, const struct fold *fold, uint32_t slot,
                       const struct run *run)
{
    uint32_t place = place_of(sketching, slot);
    bool is_short = run->count < LONG_RUN && sketching->counting != place + 1;
    if (run->weight == 1 && (is_short || run->stride > 1))
        for (size_t i = 0; i < run->count; i++)
            sketching_note(sketching, fold, slot, run_value(run, i));
    else if (run->is_f32)
        counter_add_f32(counter_for(sketching, fold, place, run->weight), run->values, run->count);
    else
        counter_add_f64(counter_for(sketching, fold, place, run->weight), run->values, run->count);
}

void sketching_add_sketch(struct sketching *sketching, uint32_t slot, struct text sketch)
{
    uint32_t place = place_of(sketching, slot);
    sketch_combine(sketching->counting == place + 1 ? &sketching->counter.sketch
                                                    : &sketching->sketches.at[place].sketch,
                   sketch);
}

struct sketch sketching_take(struct sketching *sketching, const struct fold *fold, uint32_t slot)
{
    if (sketching->capacity > 0) {
        empty_notes(sketching, fold);
        resize_notes(sketching, 0);
    }
    if (slot >= sketching->places.count || sketching->places.at[slot] == 0)
        return (struct sketch){0};
    uint32_t place = sketching->places.at[slot] - 1;
    count_place(sketching, fold, place);
    stop_counting(sketching);
    struct sketch sketch = sketching->sketches.at[place].sketch;
    sketching->sketches.at[place].sketch = (struct sketch){0};
    return sketch;
}

void sketching_clear(struct sketching *sketching)
{
    stop_counting(sketching);
    counter_free(&sketching->counter);
    sketching->noted = 0;
    resize_notes(sketching, 0);
    free_piles(sketching);
    for (size_t i = 0; i < sketching->sketches.count; i++) {
        sketching->places.at[sketching->sketches.at[i].slot] = 0;
        sketch_free(&sketching->sketches.at[i].sketch);
    }
    vec_free(&sketching->sketches);
}

void sketching_free(struct sketching *sketching)
{
    sketching_clear(sketching);
    vec_free(&sketching->places);
}
