#include "system/wall.h"

#define MILLISECOND 1000000
#define LONGEST_SPAN (10 * MILLISECOND)
/* A reading of the counter that took longer than this was interrupted. */
#define CLEAN_READING 500
/* The counter may run on through a suspend, so no rate is taken across a gap this long. */
#define LONGEST_BASELINE (500 * MILLISECOND)

Anchor wall_anchor;
static bool counter_trusted;
static uint64_t baseline_ticks;
static int64_t baseline_ns;
/* Before Python 3.13, Windows' monotonic clock ticks every 16 ms, so the performance counter stands in for it. */
static int64_t counter_offset;

void wall_init(void)
{
#if defined(_WIN32) && PY_VERSION_HEX < 0x030D0000
    counter_offset = monotonic_ns() - counter_ns();
#endif
#if defined(__x86_64__)
    const char *counter = "tsc\n";
#elif defined(__aarch64__)
    const char *counter = "arch_sys_counter\n";
#else
    const char *counter = "";
#endif
    char name[32];
    FILE *file = !cpu_ticks() ? NULL : fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "r");
    if (file) {
        counter_trusted = fgets(name, sizeof name, file) && !strcmp(name, counter);
        fclose(file);
    }
}

static void measure_rate(uint64_t ticks, int64_t ns)
{
    int64_t passed = ns - baseline_ns;
    if (passed < MILLISECOND)
        return;
    if (baseline_ns && passed < LONGEST_BASELINE && ticks > baseline_ticks) {
        uint64_t rate = ((uint64_t)passed << 32) / (ticks - baseline_ticks);
        /* Short suspends aside, the rate changes only by the parts per million of NTP's slewing. */
        bool steady = rate - wall_anchor.rate + rate / 256 < rate / 128;
        wall_anchor.rate = rate;
        wall_anchor.span = steady ? ((uint64_t)Py_MIN(2 * passed, LONGEST_SPAN) << 32) / rate : 0;
    }
    baseline_ticks = ticks;
    baseline_ns = ns;
}

int64_t wall_reanchor(void)
{
    if (!counter_trusted)
        return counter_ns() + counter_offset;
    int64_t before = monotonic_ns();
    uint64_t ticks = cpu_ticks();
    int64_t after = monotonic_ns();
    if (after - before > CLEAN_READING)
        return after;
    wall_anchor.ticks = ticks;
    wall_anchor.ns = before + (after - before) / 2;
    measure_rate(ticks, wall_anchor.ns);
    return wall_anchor.ns;
}
