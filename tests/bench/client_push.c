/* Nanoseconds for a push that does not fill the buffer: the median of many fresh buffers. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <welford.h>

#include "tests/bench/clocks.h"

enum {
    PUSHES = 20000,
    RUNS = 501
};

int main(int argc, char **argv)
{
    /* A port of our own, on which nothing listens. */
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (void *)&address, sizeof address) ||
        getsockname(fd, (void *)&address, &(socklen_t){sizeof address}))
        return 1;
    char server[32];
    snprintf(server, sizeof server, "127.0.0.1:%d", ntohs(address.sin_port));

    double ns[RUNS];
    for (int run = 0; run < RUNS; run++) {
        welford *handle;
        welford_series series = 0;
        welford_open(server, &handle);
        welford_series_open(handle, "x", NULL, &series);
        welford_push(handle, series, 0);
        double start = seconds_on(CLOCK_MONOTONIC);
        for (int i = 0; i < PUSHES; i++)
            welford_push(handle, series, i);
        ns[run] = (seconds_on(CLOCK_MONOTONIC) - start) * 1e9 / PUSHES;
        if (welford_count(handle, WELFORD_COUNT_ACCEPTED) != PUSHES + 1)
            return 1;
        welford_close(handle, 0);
    }
    bool json = argc > 1 && strcmp(argv[1], "--json") == 0;
    printf(json ? "{\"push_ns\": %.2f}\n" : "%.2f ns a push\n", median_of(ns, RUNS));
    return 0;
}
