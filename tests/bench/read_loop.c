/* The ceiling for a receiver: reads standard input, a socket, and does nothing with it. Prints the
 * bytes read and the CPU seconds that took. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
    static char buffer[256 << 10];
    clock_t start = clock();
    size_t total = 0;
    ssize_t size;
    while ((size = read(STDIN_FILENO, buffer, sizeof buffer)) > 0)
        total += (size_t)size;
    if (size < 0) {
        perror("read");
        return 1;
    }
    printf("%zu %.6f\n", total, (double)(clock() - start) / CLOCKS_PER_SEC);
    return 0;
}
