/* simulated_round RANKS SERIES: a round of the real tree/ nodes in one process, with every series
 * changed on every rank. Each rank has a clock that moves by the CPU time of its own calls, as if
 * it had a core to itself, and a link of 10 Gbit/s each way with 50 us of latency. Prints the
 * round's seconds, and the root's bytes, messages and CPU seconds. */
#include "daemon/tree/node.h"
#include "tests/bench/clocks.h"

#define LINK_BYTES_A_SECOND 1.25e9
#define LATENCY_SECONDS 50e-6
#define INTERVAL_MS 1000

struct letter {
    double arrival; /* of its first byte */
    int from;
    struct piece *piece;
};

struct rank {
    struct node *node;
    VEC(struct letter) inbox;
    struct {
        double clock, sending_until, receiving_until, cpu_seconds;
        size_t bytes, messages;
    } round;
    double count; /* of the last series, in its newest epoch */
};

static struct rank *ranks;
static int size;
static size_t series;
static struct instant now;

static double later(double a, double b)
{
    return a > b ? a : b;
}

/* Returns when its last byte has passed. */
static double transfer(struct rank *rank, const struct piece *piece, double start, double *until)
{
    rank->round.bytes += piece->size;
    rank->round.messages++;
    return *until = later(*until, start) + (double)piece->size / LINK_BYTES_A_SECOND;
}

static void charge(struct rank *rank, double since)
{
    double seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID) - since;
    rank->round.cpu_seconds += seconds;
    rank->round.clock += seconds;
}

static void advance(struct rank *rank)
{
    for (bool again = true; again;) {
        double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        node_advance(rank->node, now);
        charge(rank, start);
        again = false;
        for (struct work work; node_next_work(rank->node, &work); work_free(&work)) {
            if (work.kind == WORK_SEND) {
                double arrival = later(rank->round.clock, rank->round.sending_until);
                transfer(rank, work.piece, rank->round.clock, &rank->round.sending_until);
                vec_push(&ranks[work.rank].inbox,
                         (struct letter){arrival + LATENCY_SECONDS, (int)(rank - ranks),
                                         piece_hold(work.piece)});
            } else if (work.kind == WORK_SEAL) {
                node_sealed(rank->node);
                again = true;
            } else if (work.kind == WORK_PUBLISH && work.snapshot->series_count == series) {
                rank->count = snapshot_series(work.snapshot, (uint32_t)series - 1)->total.count.hi;
            }
        }
    }
}

/* Children have higher ranks than their parents, so one sweep is a whole reduce. */
static void settle(void)
{
    for (bool first = true, moved = true; moved; first = false) {
        moved = first;
        for (struct rank *rank = ranks + size; rank-- > ranks;) {
            if (first)
                advance(rank);
            for (size_t i = 0; i < rank->inbox.count; i++, moved = true) {
                struct letter *letter = &rank->inbox.at[i];
                rank->round.clock =
                    later(rank->round.clock, transfer(rank, letter->piece, letter->arrival,
                                                      &rank->round.receiving_until));
                node_receive(rank->node, letter->from, letter->piece);
                advance(rank);
            }
            rank->inbox.count = 0;
        }
    }
}

static void start(int rank)
{
    char name[16];
    snprintf(name, sizeof name, "node-%04d", rank);
    Piece__Report report = PIECE__REPORT__INIT, *list = &report;
    report.node = report.host = name;
    report.store = (uint64_t)rank + 1;
    Piece__Reports reports = PIECE__REPORTS__INIT;
    reports.n_reports = 1;
    reports.reports = &list;
    Piece__Settings settings = PIECE__SETTINGS__INIT;
    settings.interval_ms = INTERVAL_MS;
    settings.stall_timeout_ms = INT64_C(1000) * INTERVAL_MS;
    settings.max_series = series;
    ranks[rank].node =
        node_new(&(struct node_setup){&reports, &settings, .patience_us = 500000}, now);
    Piece__Join join = PIECE__JOIN__INIT;
    join.rank = (uint32_t)rank;
    join.size = (uint32_t)size;
    node_join(ranks[rank].node, &join, 1, now);
}

static void run_round(uint64_t number, Piece__Part *part)
{
    now.us += INT64_C(1000) * INTERVAL_MS;
    now.unix_us = now.us;
    part->from_ms = now.us / 1000 - 1;
    part->to_ms = part->from_ms + 1;
    for (int rank = 0; rank < size; rank++) {
        node_replayed(ranks[rank].node, 0, number, part);
        node_health(ranks[rank].node, number * series, 0, false);
        memset(&ranks[rank].round, 0, sizeof ranks[rank].round);
    }
    settle();
    for (int rank = 0; rank < size; rank++)
        REQUIRE(ranks[rank].count == (double)number * size);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    size = (int)strtol(argv[1], NULL, 10);
    series = strtoul(argv[2], NULL, 10);
    ranks = must_zalloc((size_t)size * sizeof *ranks);
    for (size_t i = 0; i < sizeof index_secret; i++)
        index_secret[i] = (uint8_t)random();
    for (int rank = 0; rank < size; rank++)
        start(rank);
    settle();

    VEC(char) keys = {0};
    VEC(struct moments) moments = {0};
    for (size_t i = 0; i < series; i++) {
        char key[48];
        size_t length = (size_t)snprintf(key, sizeof key, "series.%033zu", i);
        vec_append(&keys, key, length + 1);
        vec_push(&moments, moments_of_sample((double)i, 1));
    }
    Piece__Part part = PIECE__PART__INIT;
    part.keys = (ProtobufCBinaryData){keys.count, (uint8_t *)keys.at};
    part.n_moments = series * MOMENTS_DOUBLES;
    part.moments = (double *)moments.at;
    for (uint64_t number = 1; number <= 3; number++) /* the first gives the ids */
        run_round(number, &part);

    double seconds = 0;
    for (int rank = 0; rank < size; rank++)
        seconds = later(seconds, ranks[rank].round.clock);
    printf("%.6f %zu %zu %.6f\n", seconds, ranks[0].round.bytes, ranks[0].round.messages,
           ranks[0].round.cpu_seconds);
    vec_free(&keys);
    vec_free(&moments);
    return 0;
}
