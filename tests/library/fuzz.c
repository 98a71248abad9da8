/* Calls the library's functions in any order, with any arguments, while allocations fail at random.
 * It includes the library, so that it can stand in for its allocator. Usage: fuzz FOLDER FIRST_SEED END_SEED
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t state;
static unsigned failing; /* One allocation in this many fails, unless it is 0. */

static uint64_t any(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 29;
}

static unsigned below(unsigned limit)
{
    return (unsigned)(any() >> 32) % limit;
}

static void *unreliable(void *memory, size_t size)
{
    return failing && !below(failing) ? NULL : realloc(memory, size);
}

#define GP_REALLOC unreliable
#define GP_FREE free
#include "guestprof.c"

static int64_t ticks;
static unsigned wild; /* One argument in this many is anything at all. */

static int64_t when(void)
{
    static const int64_t edges[] = {INT64_MIN, INT64_MAX, 0, -1, ((int64_t)1 << 61) - 1, 1 - ((int64_t)1 << 56), (int64_t)1 << 59};
    if (!below(wild))
        return below(2) ? edges[below(7)] : (int64_t)any() >> below(64);
    return ticks += (int)below(12) - (wild < 1000 ? 2 : 0);
}

static uint32_t number(void)
{
    return below(wild) ? below(12) : (uint32_t)any() >> below(32);
}

static uint64_t address(void)
{
    return below(wild) ? 0x100 + 8 * below(8) : below(2) ? UINT64_MAX - below(2) : any();
}

static const char *word(void)
{
    static const char *const words[] = {"a", "b", "c", "", "\"\\\n", "\xff\xc3", "\xe6\x8f\x8f", "<deeper>", "<idle>", "\xed\xa0\x80", "\xf4\x90"};
    return below(wild) ? words[below(11)] : NULL;
}

static void one_call(gp_recorder *gp)
{
    switch (below(50)) {
    case 0: gp_flush(gp, when()); break;
    case 1: gp_name(gp, word()); break;
    case 2: gp_name_in(gp, word(), word(), (int32_t)number()); break;
    case 3: gp_name_at(gp, address()); break;
    case 4: gp_site(gp, word(), (int32_t)number(), word()); break;
    case 5: gp_at(gp, gp_site_at(gp, address()), when()); break;
    case 6: gp_tail_call(gp, number(), when()); break;
    case 7: gp_reenter(gp, number(), when()); break;
    case 8: gp_unwind(gp, gp_depth(gp) - number(), when()); break;
    case 9: gp_sleep(gp, when()); break;
    case 10: gp_wake(gp, when()); break;
    case 11: gp_thread(gp, word()); break;
    case 12: gp_coroutine(gp, number()); break;
    case 13: gp_end_coroutine(gp, number()); break;
    case 14: gp_switch_to(gp, number(), when()); break;
    case 15: gp_mark(gp, word(), when()); break;
    case 16: gp_vsync(gp, when()); break;
    case 17: below(4) ? gp_start(gp, when()) : below(2) ? gp_stop(gp, when()) : gp_exit_all(gp, when()); break;
    case 18: gp_routine(gp, address(), address(), (int32_t)below(3) - 1, word()); break;
    case 19: gp_name_interrupt(gp, (int32_t)number(), word()); break;
    case 20: gp_map_bank(gp, address(), address(), (int32_t)below(3) - 1); break;
    case 21: case 22: gp_call(gp, address(), address(), when()); break;
    case 23: gp_call_from(gp, address(), address(), when(), address(), address()); break;
    case 24: case 25: gp_ret(gp, address(), address(), when()); break;
    case 26: gp_jump(gp, address(), address(), when()); break;
    case 27: gp_interrupt(gp, (int32_t)number(), address(), when(), address()); break;
    case 28: gp_end_interrupt(gp, when()); break;
    case 29: gp_halt(gp, when()); break;
    case 30: gp_resume(gp, when()); break;
    case 31: gp_switch_task(gp, word(), when()); break;
    case 32: gp_reset(gp, when(), when()); break;
    case 33: gp_fail(gp, word()); break;
    case 42: gp_count(gp, gp_counter(gp, word()), when()); break;
    case 43: case 44: gp_count(gp, number(), number()); break;
    case 34: case 35: case 36: gp_at(gp, number(), when()); break;
    case 37: case 38: case 39: case 40: case 41: gp_exit(gp, when()); break;
    default: gp_enter(gp, number(), when());
    }
}

int main(int count, char **arguments)
{
    for (int seed = count > 3 ? atoi(arguments[2]) : 0; count > 3 && seed < atoi(arguments[3]); seed++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d.guestprof", arguments[1], seed % 1000);
        state = (uint64_t)seed;
        ticks = 0;
        wild = below(2) ? 100000 : 4 + below(100);
        gp_options options = GP_OPTIONS_INIT;
        options.timeline = below(2);
        options.unit = below(2) ? NULL : word();
        options.clock_bits = below(3) ? 0 : below(65);
        options.sp_bits = below(2) ? 0 : 2 + below(63);
        options.max_depth = below(2) ? 0 : below(5);
        options.max_nodes = below(2) ? 0 : below(40);
        failing = below(20) ? 0 : 20;
        gp_recorder *gp = gp_open(path, &options);
        failing = below(2) ? 0 : 2 + below(60);
        for (unsigned calls = below(1500); calls--;)
            one_call(below(500) ? gp : NULL);
        failing = below(4) ? 0 : failing;
        printf("%s %d\n", path, gp ? gp_close(gp, when()) : -1);
    }
    return 0;
}
