/* Runs one step's tasks in order on the calling thread, and times each. */
#include <stdint.h>
#include <time.h>

typedef void Kernel(const void *arguments, const void *buffers, int64_t task, int64_t round, int64_t worker);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

void time_tasks(Kernel *kernel, const void *arguments, const void *buffers, int64_t rounds, int64_t tasks,
                double *microseconds) {
    double start = now();
    for (int64_t round = 0; round < rounds; round++) {
        for (int64_t task = 0; task < tasks; task++) {
            kernel(arguments, buffers, task, round, 0);
            double end = now();
            *microseconds++ = end - start;
            start = end;
        }
    }
}
