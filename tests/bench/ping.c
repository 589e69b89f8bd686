/* One exchange at a time on the socket that is standard input.
 *
 *   ping FILE   sends each frame of the file and reads one frame back; prints the median seconds
 * and the size of the shortest reply ping        the reference: echoes what it reads */
#include <arpa/inet.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/clocks.h"

#define MAX_FRAMES 100000

static char buffer[1 << 16];

static size_t frame_bytes(const char *frame)
{
    uint32_t length;
    memcpy(&length, frame, sizeof length);
    return sizeof length + ntohl(length);
}

static size_t exchange(size_t size)
{
    REQUIRE(write(STDIN_FILENO, buffer, size) == (ssize_t)size);
    size_t received = 0;
    while (received < 4 || received < frame_bytes(buffer)) {
        ssize_t more = read(STDIN_FILENO, buffer + received, sizeof buffer - received);
        REQUIRE(more > 0);
        received += (size_t)more;
    }
    return received;
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        for (ssize_t size; (size = read(STDIN_FILENO, buffer, sizeof buffer)) > 0;)
            REQUIRE(write(STDIN_FILENO, buffer, (size_t)size) == size);
        return 0;
    }
    FILE *frames = fopen(argv[1], "rb");
    REQUIRE(frames);
    static double seconds[MAX_FRAMES];
    size_t count = 0, shortest = sizeof buffer;
    for (; count < MAX_FRAMES && fread(buffer, 4, 1, frames) == 1; count++) {
        size_t size = frame_bytes(buffer);
        REQUIRE(size <= sizeof buffer && fread(buffer + 4, size - 4, 1, frames) == 1);
        double start = seconds_on(CLOCK_MONOTONIC);
        size = exchange(size);
        seconds[count] = seconds_on(CLOCK_MONOTONIC) - start;
        shortest = size < shortest ? size : shortest;
    }
    fclose(frames);
    printf("%.9f %zu\n", median_of(seconds, count), shortest);
    return 0;
}
