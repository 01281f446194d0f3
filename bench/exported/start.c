/* Prints the milliseconds from before the first instance to the end of its first frame, and the peak resident kilobytes.
   With NO_MODEL it is an empty program that prints the same. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#ifndef NO_MODEL
#include "net.h"
#endif

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(void) {
    double start = milliseconds();
#ifndef NO_MODEL
    static float x[net_input0_length] = {1}, y[net_output0_length];
    net *model = net_create();
    net_run(model, x, y);
#endif
    printf("%f\n", milliseconds() - start);
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) fputs(line + 6, stdout);
}
