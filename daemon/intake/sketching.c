#include "daemon/intake/sketching.h"

/* Changing a busy series' sketch costs as much as counting some thousand samples. So the notes may
 * grow to that many for each series, up to a bound. A note takes 20 bytes. */
#define LONG_RUN 1024
#define MOST_NOTES (512u << 10)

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

/* A counting sort, after which each sketch's cursor is the end of its values. */
static void sort_notes(struct sketching *sketching, double *sorted)
{
    uint32_t *places = sketching->noted_slots;
    for (size_t i = 0; i < sketching->noted; i++) {
        places[i] = place_of(sketching, places[i]);
        sketching->sketches.at[places[i]].cursor++;
    }
    struct slot_sketch *sketches = sketching->sketches.at;
    for (uint32_t place = 0, start = 0; place < sketching->sketches.count; place++) {
        start += sketches[place].cursor;
        sketches[place].cursor = start - sketches[place].cursor;
    }
    for (size_t i = 0; i < sketching->noted; i++)
        sorted[sketches[places[i]].cursor++] = sketching->noted_values[i];
}

static void count_notes(struct sketching *sketching, const struct fold *fold)
{
    if (sketching->noted == 0)
        return;
    double *sorted = must_alloc(sketching->noted * sizeof *sorted);
    sort_notes(sketching, sorted);
    for (uint32_t place = 0, start = 0; place < sketching->sketches.count; place++) {
        if (place + LOOKAHEAD < sketching->sketches.count)
            sketch_prefetch(&sketching->sketches.at[place + LOOKAHEAD].sketch);
        uint32_t end = sketching->sketches.at[place].cursor;
        if (end > start)
            counter_add_f64(counter_for(sketching, fold, place, 1), sorted + start, end - start);
        sketching->sketches.at[place].cursor = 0;
        start = end;
    }
    free(sorted);
    sketching->noted = 0;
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
    count_notes(sketching, fold);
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

void sketching_finish(struct sketching *sketching, const struct fold *fold)
{
    count_notes(sketching, fold);
    stop_counting(sketching);
    counter_free(&sketching->counter);
    resize_notes(sketching, 0);
}

void sketching_clear(struct sketching *sketching)
{
    for (size_t i = 0; i < sketching->sketches.count; i++) {
        sketching->places.at[sketching->sketches.at[i].slot] = 0;
        sketch_free(&sketching->sketches.at[i].sketch);
    }
    vec_free(&sketching->sketches);
}

void sketching_free(struct sketching *sketching)
{
    stop_counting(sketching);
    counter_free(&sketching->counter);
    resize_notes(sketching, 0);
    sketching_clear(sketching);
    vec_free(&sketching->places);
}
