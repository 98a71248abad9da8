/* The calls that benchmarks/library.py times. It prints nanoseconds for each of a kind of job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "guestprof.h"

static gp_recorder *gp;
static uint32_t names[2];
static int64_t now;

/* It makes 2**(depth + 1) - 1 calls, by as many paths as a small guest has. */
__attribute__((noinline)) static void descend(int depth)
{
    gp_enter(gp, names[depth & 1], now += 3);
    if (depth) {
        descend(depth - 1);
        descend(depth - 1);
    }
    gp_exit(gp, now += 5);
    __asm__ volatile("");
}

static double cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Usage: library clock|tree|timeline ROUNDS FILE. A round is about a million calls. */
int main(int count, char **arguments)
{
    struct timespec time;
    struct rusage usage;
    gp_options options = GP_OPTIONS_INIT;
    options.timeline = count > 3 && !strcmp(arguments[1], "timeline");
    gp = gp_open(arguments[3], &options);
    names[0] = gp_name(gp, "even");
    names[1] = gp_name(gp, "odd");
    double best = 1e99;
    for (int round = atoi(arguments[2]); round--;) {
        double start = cpu_ns();
        if (strcmp(arguments[1], "clock"))
            descend(19);
        else
            for (int i = 0; i < 1 << 20; i++)
                clock_gettime(CLOCK_MONOTONIC, &time);
        gp_flush(gp, now);
        double took = cpu_ns() - start;
        best = took < best ? took : best;
    }
    getrusage(RUSAGE_SELF, &usage);
    printf("%f %ld\n", best / (1 << 20), usage.ru_maxrss);
    return gp_close(gp, now);
}
