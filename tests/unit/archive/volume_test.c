/* A volume gives back what was written, and never anything else, whatever befalls its bytes. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/archive/volume.h"
#include "daemon/archive/volume_writer.h"
#include "tests/unit/unit.h"

#define MAX_BUCKETS 12

struct series {
    char key[80];
    struct moments moments[MAX_BUCKETS]; /* empty where it has no record */
    struct sketch sketches[MAX_BUCKETS];
};

/* What was written, and the file that has it. */
struct sample {
    VEC(struct series) series;
    struct spans buckets;
    struct bytes bytes;
    uint64_t digest;
    int file;
};

static void fill_bucket(struct series *series, size_t bucket, struct time_span span,
                        uint32_t most_samples, uint64_t *seed)
{
    bool is_whole = random_below(seed, 2);
    for (uint32_t left = 1 + random_below(seed, most_samples); left > 0; left--) {
        double value = is_whole ? random_below(seed, 100) : (random_unit(seed) - 0.3) * 1e9;
        double weight = random_below(seed, 8) ? 1 : 2.5;
        struct moments one = moments_of_sample(value, weight);
        one.last_us = (double)(span.from_ms * 1000 + random_below(seed, 1000000));
        moments_combine(&series->moments[bucket], &one);
        struct sketch sketch = sketch_of_sample(value, weight);
        sketch_combine(&series->sketches[bucket], sketch_view(&sketch));
    }
}

/* The keys have even numbers, so that the odd ones lie between them. */
static void make_key(char key[80], size_t number)
{
    snprintf(key, 80, "disk%03zu.%.*s%05zu", number / 100, (int)(number / 100 % 30),
             "and.a.long.shared.start.of.a.name", number);
}

static void add_series(struct sample *sample, struct volume_writer *writer, uint32_t most_samples,
                       uint64_t *seed)
{
    struct series series = {0};
    make_key(series.key, 2 * sample->series.count + 2);
    size_t surely = random_below(seed, (uint32_t)sample->buckets.count);
    for (size_t i = 0; i < sample->buckets.count; i++) {
        series.moments[i] = MOMENTS_EMPTY;
        if (i != surely && random_below(seed, 3) == 0)
            continue;
        fill_bucket(&series, i, sample->buckets.at[i], most_samples, seed);
        volume_writer_add(writer, i, &series.moments[i], sketch_view(&series.sketches[i]));
    }
    volume_writer_end_series(writer, text_of(series.key));
    vec_push(&sample->series, series);
}

static struct sample write_sample(uint64_t seed, size_t series_count, size_t bucket_count,
                                  uint32_t most_samples)
{
    struct sample sample = {.file = memfd_create("volume", 0)};
    for (int64_t i = 0; i < (int64_t)bucket_count; i++)
        vec_push(&sample.buckets,
                 (struct time_span){i * HOUR_MS + random_below(&seed, 1000), (i + 1) * HOUR_MS});
    struct volume_writer writer = {.buckets = &sample.buckets};
    while (sample.series.count < series_count) {
        add_series(&sample, &writer, most_samples, &seed);
        if (random_below(&seed, 5) == 0 && writer.out.count > 0) {
            vec_append(&sample.bytes, writer.out.at, writer.out.count);
            writer.out.count = 0;
        }
    }
    volume_writer_finish(&writer);
    vec_append(&sample.bytes, writer.out.at, writer.out.count);
    assert_int_equal(writer.size, sample.bytes.count);
    volume_writer_free(&writer);
    sample.digest = XXH3_64bits(sample.bytes.at, sample.bytes.count);
    assert_int_equal(write(sample.file, sample.bytes.at, sample.bytes.count), sample.bytes.count);
    return sample;
}

static void free_sample(struct sample *sample)
{
    for (size_t i = 0; i < sample->series.count; i++)
        for (size_t k = 0; k < MAX_BUCKETS; k++)
            sketch_free(&sample->series.at[i].sketches[k]);
    vec_free(&sample->series);
    vec_free(&sample->buckets);
    vec_free(&sample->bytes);
    close(sample->file);
}

static struct volume *open_sample(const struct sample *sample)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", sample->file);
    struct volume *volume = volume_open(path, sample->digest, &(struct error){0});
    assert_non_null(volume);
    return volume;
}

/* Returns whether the source gives the series' records. It must give all of them, or none. */
static bool read_series(struct source *source, const struct sample *sample, size_t place)
{
    const struct series *series = &sample->series.at[place];
    struct record record;
    size_t found = 0;
    for (size_t i = 0; i < sample->buckets.count; i++) {
        if (moments_are_empty(&series->moments[i]))
            continue;
        if (!source->read(source, &record)) {
            assert_int_equal(found, 0);
            return false;
        }
        found++;
        assert_memory_equal(&record.span, &sample->buckets.at[i], sizeof record.span);
        assert_memory_equal(&record.moments, &series->moments[i], sizeof record.moments);
        assert_true(text_equal(record.sketch, sketch_view(&series->sketches[i])));
    }
    assert_false(source->read(source, &record));
    return true;
}

/* Returns how many series the volume gives. If that is not all, it must know of its damage. */
static size_t read_all(struct volume *volume, const struct sample *sample)
{
    size_t found = 0, place = 0;
    if (volume->contents) {
        struct source *source = volume_source(volume);
        for (source->seek(source, text_of("")); source->key.size > 0; source->next(source)) {
            while (place < sample->series.count &&
                   !text_equal(source->key, text_of(sample->series.at[place].key)))
                place++;
            assert_true(place < sample->series.count);
            found += read_series(source, sample, place++);
        }
        assert_int_equal(source->has_failed, found < sample->series.count);
        source->free(source);
    }
    assert_int_equal(volume->is_damaged, found < sample->series.count);
    return found;
}

static bool scan_finds_damage(struct volume *volume)
{
    struct volume_scan scan = {0};
    while (volume_scan_next(&scan, volume).size > 0)
        continue;
    volume_scan_free(&scan);
    return volume->is_damaged;
}

TEST(every_bit_comes_back)
{
    const size_t counts[] = {1, 2, 255, 256, 257, 512, 3000};
    for (uint64_t seed = 0; seed < 3 * LENGTH(counts); seed++) {
        size_t count = counts[seed % LENGTH(counts)];
        struct sample sample =
            write_sample(seed, count, 1 + seed % MAX_BUCKETS, count < 3 ? 3000 : 9);
        struct volume *volume = open_sample(&sample);
        assert_int_equal(read_all(volume, &sample), count);
        assert_false(scan_finds_damage(volume));
        volume_release(volume);
        free_sample(&sample);
    }
}

TEST(no_records_make_no_volume)
{
    struct volume_writer writer = {.buckets = &(struct spans){0}};
    volume_writer_end_series(&writer, text_of("x"));
    volume_writer_finish(&writer);
    assert_int_equal(writer.size + writer.out.count, 0);
    volume_writer_free(&writer);
}

TEST(a_seek_finds_the_first_key_that_is_not_below)
{
    uint64_t seed = 7;
    struct sample sample = write_sample(seed, 1000, 3, 4);
    struct volume *volume = open_sample(&sample);
    struct source *source = volume_source(volume);
    for (int turn = 0, number = 0; turn < 20000; turn++) {
        number = random_below(&seed, 2) ? (int)random_below(&seed, 2010)
                                        : abs(number + (int)random_below(&seed, 7) - 3);
        char key[80];
        make_key(key, (size_t)number);
        source->expect_seek(source, text_of(key));
        source->seek(source, text_of(key));
        size_t place = number == 0 ? 0 : (size_t)(number - 1) / 2;
        for (; place < sample.series.count; place++, source->next(source)) {
            assert_true(text_equal(source->key, text_of(sample.series.at[place].key)));
            if (random_below(&seed, 2))
                assert_true(read_series(source, &sample, place));
            if (random_below(&seed, 2))
                break;
        }
        assert_int_equal(source->key.size == 0, place >= sample.series.count);
    }
    assert_false(volume->is_damaged);
    source->free(source);
    volume_release(volume);
    free_sample(&sample);
}

/* No read looks at the title, so only a scan finds damage there. */
TEST(any_damaged_byte_is_noticed)
{
    struct sample sample = write_sample(3, 260, 1, 1);
    uint64_t seed = 3;
    size_t small_losses = 0;
    for (size_t at = 0; at < sample.bytes.count; at++) {
        char wrong = (char)(sample.bytes.at[at] ^ (int)(1 + random_below(&seed, 255)));
        assert_int_equal(pwrite(sample.file, &wrong, 1, (off_t)at), 1);
        struct volume *volume = open_sample(&sample);
        size_t lost = sample.series.count - read_all(volume, &sample);
        assert_int_equal(lost == 0, at < strlen(VOLUME_TITLE));
        small_losses += lost == 1;
        volume->is_damaged = false;
        assert_true(scan_finds_damage(volume));
        volume_release(volume);
        assert_int_equal(pwrite(sample.file, &sample.bytes.at[at], 1, (off_t)at), 1);
    }
    assert_true(small_losses > sample.bytes.count / 3); /* a record's damage costs one series */
    free_sample(&sample);
}

TEST(a_cut_at_any_byte_is_noticed_before_and_after_opening)
{
    struct sample sample = write_sample(5, 260, 1, 1);
    struct volume *opened_whole = open_sample(&sample);
    size_t lists_end = opened_whole->contents->offsets[1] + opened_whole->contents->sizes[1];
    for (size_t size = sample.bytes.count; size-- > 0;) {
        assert_int_equal(ftruncate(sample.file, (off_t)size), 0);
        struct volume *volume = open_sample(&sample);
        assert_int_equal(read_all(volume, &sample), 0);
        volume_release(volume);

        opened_whole->is_damaged = false;
        size_t found = read_all(opened_whole, &sample);
        assert_true(size >= lists_end || found < sample.series.count);
        assert_true(volume_has_changed(opened_whole) && scan_finds_damage(opened_whole));
    }
    volume_release(opened_whole);
    free_sample(&sample);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bit_comes_back),
        cmocka_unit_test(no_records_make_no_volume),
        cmocka_unit_test(a_seek_finds_the_first_key_that_is_not_below),
        cmocka_unit_test(any_damaged_byte_is_noticed),
        cmocka_unit_test(a_cut_at_any_byte_is_noticed_before_and_after_opening),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
