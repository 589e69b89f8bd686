/* However a table travels, the node can tell its cells from the samples of plain series. */
#include <math.h>

#include "client/lib/buffer.h"
#include "tests/unit/client/lib/lib_mock.h"

#define PLAIN 3 /* the first series are plain, and the others are columns */
#define SERIES 12000
#define MAX_CELLS 100000

static struct mock node;
static welford *handle;
static welford_series series[SERIES];
static double pushed[SERIES], heard[SERIES]; /* each series' samples are 0, 1, 2 and so on */
static uint64_t unheard;

static void hear_definitions(void)
{
    for (size_t count = 0; count < SERIES;)
        count += mock_hear(&node, DEFINE)->define->n_series;
}

static int start(void **state __attribute__((unused)))
{
    node = mock_listen();
    assert_ok(welford_open(node.address, &handle));
    node.handle = handle;
    for (int i = 0; i < SERIES; i++) {
        char name[16];
        snprintf(name, sizeof name, "s%d", i);
        assert_ok(welford_series_open(handle, name, NULL, &series[i]));
        pushed[i] = heard[i] = 0;
    }
    assert_ok(welford_push(handle, series[0], -1));
    mock_accept(&node);
    mock_welcome(&node, 5, false, 0);
    hear_definitions();
    mock_hear_batch(&node, 1, -1);
    return 0;
}

static int stop(void **state __attribute__((unused)))
{
    welford_close(handle, 0);
    mock_stop(&node);
    return 0;
}

enum form {
    F64,
    F32,
    WEIGHTED,
    FORMS
};

static void push_table(enum form form, size_t first, size_t rows, size_t columns, uint64_t *seed)
{
    static double wide[2 * MAX_CELLS], weights[MAX_CELLS];
    static float narrow[2 * MAX_CELLS];
    size_t stride = columns + (form != WEIGHTED ? random_below(seed, 2) : 0);
    uint32_t kinds = 1 + random_below(seed, 3);
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0, at = row * stride; column < columns; column++, at++) {
            bool counts = form != WEIGHTED || (weights[at] = 2 - (int)random_below(seed, kinds));
            wide[at] = narrow[at] = counts ? (float)pushed[first + column]++ : -1;
            unheard += counts;
        }
    }
    const welford_series *own = series + first;
    assert_ok(form == F64 ? welford_push_columns_f64(handle, own, wide, rows, columns, stride)
              : form == F32
                  ? welford_push_columns_f32(handle, own, narrow, rows, columns, stride)
                  : welford_push_columns_weighted(handle, own, wide, weights, rows, columns));
}

static void hear_sample(uint32_t id, double value, bool is_cell)
{
    assert_double_is(value, heard[id]++);
    assert_int_equal(is_cell, id >= PLAIN);
    unheard--;
}

/* Checks the next batch in the order in which a node counts it, and returns it. */
static const Welford__Batch *hear_batch(void)
{
    const Welford__Batch *batch = mock_hear(&node, BATCH)->batch;
    assert_in_range(node.last_frame_bytes, 0, BATCH_MAX_BYTES);
    bool listed[SERIES] = {0};
    double before[SERIES];
    memcpy(before, heard, sizeof heard);
    for (size_t i = 0; i < batch->n_column_ids; i++) {
        assert_false(listed[batch->column_ids[i]]);
        listed[batch->column_ids[i]] = true;
    }
    for (size_t t = 0; t < batch->n_tables; t++) {
        const Welford__Table *table = batch->tables[t];
        for (size_t i = 0; i < table->n_f64 + table->n_f32; i++)
            hear_sample(table->ids[i % table->n_ids], table->n_f64 ? table->f64[i] : table->f32[i],
                        true);
    }
    for (size_t r = 0; r < batch->n_runs; r++) {
        const Welford__Run *run = batch->runs[r];
        for (size_t i = 0; i < run->n_f64 + run->n_f32; i++)
            hear_sample(run->id, run->n_f64 ? run->f64[i] : run->f32[i], listed[run->id]);
    }
    for (size_t i = 0; i < batch->n_values; i++)
        hear_sample(batch->ids[i], batch->values[i], listed[batch->ids[i]]);
    /* An id with no sample in the batch could be given to another series before it is sent. */
    for (size_t id = 0; id < SERIES; id++)
        assert_true(!listed[id] || heard[id] > before[id]);
    return batch;
}

static void hear_all(void)
{
    welford_flush(handle, 0);
    uint64_t number = 0;
    while (unheard > 0)
        number = hear_batch()->number;
    mock_ack(&node, number, 0);
    assert_ok(welford_flush(handle, 5000));
}

static void push_plain(size_t id, size_t count)
{
    for (unheard += count; count > 0; count--)
        assert_ok(welford_push(handle, series[id], pushed[id]++));
}

/* A number from 1 to `most`, with as many small ones as large. */
static size_t any_size(uint64_t *seed, size_t most)
{
    return (size_t)pow((double)most, random_unit(seed));
}

TEST(cells_are_marked_and_plain_samples_are_not_in_any_mix_of_pushes)
{
    uint64_t seed = 17;
    for (int round = 0; round < 40; round++) {
        for (int push = 0; push < 12; push++) {
            size_t columns = 1 + any_size(&seed, SERIES - PLAIN - 1);
            size_t first = PLAIN + random_below(&seed, (uint32_t)(SERIES - PLAIN - columns + 1));
            push_table(random_below(&seed, FORMS), first, any_size(&seed, MAX_CELLS / columns),
                       columns, &seed);
            push_plain(random_below(&seed, PLAIN), any_size(&seed, 22000));
            push_table(random_below(&seed, FORMS), random_below(&seed, PLAIN),
                       any_size(&seed, MAX_CELLS), 1, &seed);
        }
        hear_all();
    }
}

/* An array of floats leaves each amount of space in turn, for rows whose series are all new. */
TEST(the_list_of_columns_fits_a_batch_that_is_full)
{
    uint64_t seed = 1;
    for (size_t spare = 0; spare < 50; spare++) {
        for (enum form form = F64; form < FORMS; form++) {
            push_table(F32, 0, BUFFER_BYTES / sizeof(float) - spare, 1, &seed);
            for (size_t first = PLAIN; first < PLAIN + 20; first += 2)
                push_table(form, first, 1, 2, &seed);
            hear_all();
        }
    }
}

/* A node takes a Table of one column for a plain series. Tiles of the greatest width, 254, would
 * leave one column of this table over. */
TEST(no_tile_of_a_wide_table_has_one_column)
{
    enum {
        ROWS = 128,
        COLUMNS = 253 * 254 + 1
    };
    static welford_series columns[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = series[i % SERIES];
    size_t cells = (size_t)ROWS * COLUMNS;
    double *zeros = calloc(cells, sizeof *zeros);
    assert_ok(welford_push_columns_f64(handle, columns, zeros, ROWS, COLUMNS, COLUMNS));
    welford_flush(handle, 0);
    for (size_t column = 0; column < COLUMNS;) {
        const Welford__Batch *batch = mock_hear(&node, BATCH)->batch;
        for (size_t t = 0; t < batch->n_tables; t++) {
            const Welford__Table *table = batch->tables[t];
            assert_true(table->n_ids > 1 && table->n_f64 == ROWS * table->n_ids);
            for (size_t i = 0; i < table->n_ids; i++)
                assert_int_equal(table->ids[i], column++ % SERIES);
        }
        mock_ack(&node, batch->number, 0);
    }
    free(zeros);
}

TEST(a_batch_that_is_sent_again_lists_its_columns_again)
{
    assert_ok(welford_push_columns_f64(handle, series + 5, (double[]){1, 2}, 1, 2, 2));
    welford_flush(handle, 0);
    for (int attempt = 0; attempt < 2; attempt++) {
        if (attempt > 0) {
            mock_accept(&node);
            mock_welcome(&node, 5, true, 1);
            hear_definitions();
        }
        const Welford__Batch *batch = mock_hear(&node, BATCH)->batch;
        assert_int_equal(batch->n_values, 2);
        assert_int_equal(batch->n_column_ids, 2);
        assert_memory_equal(batch->column_ids, ((uint32_t[]){5, 6}), 2 * sizeof(uint32_t));
    }
    assert_ok(welford_push(handle, series[5], 4));
    welford_flush(handle, 0);
    assert_int_equal(mock_hear(&node, BATCH)->batch->n_column_ids, 0);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        CASE(cells_are_marked_and_plain_samples_are_not_in_any_mix_of_pushes),
        CASE(the_list_of_columns_fits_a_batch_that_is_full),
        CASE(no_tile_of_a_wide_table_has_one_column),
        CASE(a_batch_that_is_sent_again_lists_its_columns_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
