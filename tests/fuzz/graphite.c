/* Feeds the input to a stream in large reads, and in small ones. Both must give the same samples.
 */
#include "daemon/graphite/parser/parser.h"
#include "tests/unit/fed.h"

static struct fed *take(struct text input, bool in_pieces, size_t max_series)
{
    static char scratch[LINE_SCRATCH_BYTES];
    static struct graphite_counts counts;
    struct fed *fed = fed_new(max_series);
    struct graphite graphite;
    graphite_init(&graphite, &fed->feed, &counts);
    struct graphite_sender sender = {.graphite = &graphite};
    struct line_stream stream = {0};
    enum spoken spoken = SPOKEN_LINES;
    for (size_t at = 0, step; at < input.size && spoken == SPOKEN_LINES; at += step) {
        char *space = line_stream_space(&stream, scratch, &step);
        step = size_min(step, input.size - at);
        if (in_pieces)
            step = size_min(step, 1 + (uint8_t)input.data[at] % 16 + input.size / 256);
        graphite_has_dated((struct text){input.data + at, step}, FED_NOW);
        memcpy(space, input.data + at, step);
        spoken = line_stream_filled(&stream, &graphite_line_hooks, &sender, scratch, step);
    }
    line_stream_end(&stream, &graphite_line_hooks, &sender);
    graphite_free(&graphite);
    return fed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    struct fed *whole = take(input, false, 100000), *pieces = take(input, true, 100000);
    assert(feds_agree(whole, pieces));
    fed_free(whole);
    fed_free(pieces);
    fed_free(take(input, false, 2));
    return 0;
}
