/* The samples of machine code that wait for Python, on any system. */
#include "sampler.h"

#if SAMPLER_SUPPORTED

#include "lib/platform.h"

enum {
    RING_SIZE = 1 << 17,
    SEARCHED_WORDS = 32, /* How far up the stack a watched return address is looked for. */
    PAGE_SHIFT_BITS = 12,
    PAGE_SLOTS = 1 << 16,
};

/* All state is static, so a handler that is still running never sees freed memory. */

/* The sampler alone moves `head` and `dropped`, and the reader alone the others. */
static struct {
    Sample samples[RING_SIZE];
    uint64_t head, tail, dropped, dropped_reported;
} ring;

/* A filter with no false negatives. Python checks each caller against the real blocks. */
static struct {
    volatile uint64_t low, high;
    volatile bool pages[PAGE_SLOTS];
} watched;

static uint64_t stack_low, stack_high;

void
samples_begin(uint64_t low, uint64_t high)
{
    stack_low = low;
    stack_high = high;
    ring.head = ring.tail = ring.dropped = ring.dropped_reported = 0;
    watched.low = UINT64_MAX;
    watched.high = 0;
    memset((void *)watched.pages, 0, sizeof watched.pages);
}

static bool
is_watched(uint64_t address)
{
    return watched.low < address && address < watched.high &&
           watched.pages[(address >> PAGE_SHIFT_BITS) % PAGE_SLOTS];
}

/* JIT code has no unwind tables, so this searches the stack, other frames' padding included. */
UNCHECKED static uint64_t
find_caller(uint64_t sp, uint64_t link)
{
    const uint64_t *stack = (const uint64_t *)sp;
    uint64_t words = 0; /* A JIT may keep anything in the stack pointer. */
    if (stack_low <= sp && sp < stack_high && sp % sizeof *stack == 0) {
        words = (stack_high - sp) / sizeof *stack;
    }
    uint64_t leaf_return = link || !words ? link : stack[0];
    if (!is_watched(leaf_return)) {
        for (uint64_t word = 0; word < words && word < SEARCHED_WORDS; word++) {
            if (is_watched(stack[word])) {
                return stack[word];
            }
        }
    }
    return leaf_return;
}

void
samples_add(uint64_t pc, uint64_t sp, uint64_t link, uint64_t weight)
{
    if (ring.head - LOAD_ACQUIRE(&ring.tail) == RING_SIZE) {
        STORE_RELEASE(&ring.dropped, ring.dropped + weight);
        return;
    }
    ring.samples[ring.head % RING_SIZE] = (Sample){pc, find_caller(sp, link), weight};
    STORE_RELEASE(&ring.head, ring.head + 1);
}

uint64_t
samples_added(void)
{
    return LOAD_ACQUIRE(&ring.head);
}

void
sampler_watch(uint64_t start, uint64_t end)
{
    uint64_t first = start >> PAGE_SHIFT_BITS, last = end >> PAGE_SHIFT_BITS;
    for (uint64_t page = first; page <= last && page - first < PAGE_SLOTS; page++) {
        watched.pages[page % PAGE_SLOTS] = true;
    }
    if (start < watched.low) {
        watched.low = start;
    }
    if (end > watched.high) {
        watched.high = end;
    }
}

/* Reading. */

size_t
sampler_waiting(void)
{
    return samples_added() - ring.tail;
}

void
sampler_take(char *out, size_t count)
{
    uint64_t tail = ring.tail;
    for (size_t n = 0; n < count; n++) {
        memcpy(out + n * sizeof(Sample), &ring.samples[(tail + n) % RING_SIZE], sizeof(Sample));
    }
    STORE_RELEASE(&ring.tail, tail + count);
}

uint64_t
sampler_take_dropped(void)
{
    uint64_t reported = ring.dropped_reported;
    ring.dropped_reported = LOAD_ACQUIRE(&ring.dropped);
    return ring.dropped_reported - reported;
}

#endif
