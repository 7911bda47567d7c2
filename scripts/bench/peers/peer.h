/* What the peers in C and C++ share. */
#ifndef PEER_H
#define PEER_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* An array that bench.export has stored. */
static inline double *load(const char *folder, const char *name, size_t count)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    double *values = (double *)malloc(count * sizeof *values);
    if (!file || !values || fread(values, sizeof *values, count, file) != count)
        exit(EXIT_FAILURE);
    fclose(file);
    return values;
}

#endif
