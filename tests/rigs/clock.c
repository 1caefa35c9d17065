/* For LD_PRELOAD: shifts the time of day by the seconds in the file that SHIFTED_CLOCK names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *out) {
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, out);
    FILE *file = clock == CLOCK_REALTIME ? fopen(getenv("SHIFTED_CLOCK"), "r") : NULL;
    long seconds;
    if (file) {
        if (fscanf(file, "%ld", &seconds) == 1) out->tv_sec += seconds;
        fclose(file);
    }
    return result;
}
