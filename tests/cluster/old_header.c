/* A program of release 0.1.0, which test_library.py compiles against that release's header. */
#include <stdio.h>
#include <welford.h>

int main(int argc, char **argv)
{
    struct welford_query query = WELFORD_QUERY_INIT;
    query.pattern = argv[argc - 1];
    query.fresh = true;
    query.by = (const char *[]){"host", NULL};
    query.compare = WELFORD_COMPARE_HIGH;
    welford *handle;
    welford_answer *answer;
    if (welford_open(NULL, &handle) || welford_ask(handle, &query, 10000, &answer)) {
        fprintf(stderr, "%s\n", welford_error(handle));
        welford_close(handle, 0);
        return 1;
    }
    const struct welford_statistics *first = welford_answer_at(answer, 0);
    printf("%s mean %g last %g odd %d median %g nodes %u\n", first->tags[0], first->mean,
           first->last, first->odd, welford_answer_comparison(answer)->median,
           welford_answer_coverage(answer)->nodes_reporting);
    welford_answer_free(answer);
    return welford_close(handle, 0);
}
