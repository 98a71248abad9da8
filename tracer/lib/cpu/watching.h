/* What a tracker looks for between single instructions: the peak of each stack, the ends of spans, and
 * accesses to memory.
 *
 * The stack pointer is read only where a frame changes, and after a block that computes it. In between,
 * each block's fixed change is added up. A block is looked into only if it may go below the peak so far.
 */
#pragma once
#include "lib/cpu/tracker.h"

/* A block that must always be looked into has this as its `reach`. */
#define ALWAYS ((int64_t)1 << 61)

/* Sets the fields that sum up a block's instructions. */
INTERNAL void tracker_sum_up(FlowTracker *, CodeBlock *);
/* Looks into the first instructions of a block, which began at `time` and with `sp`. */
INTERNAL void tracker_watch(FlowTracker *, CodeBlock *, uint32_t instructions, int64_t sp, int64_t time);
INTERNAL void tracker_take_sp_slow(FlowTracker *, int64_t sp, int writer);
/* Takes the stack pointer after the first instructions of a block, while their frame is still open. */
INTERNAL void tracker_end_at_slow(FlowTracker *, const CodeBlock *, uint32_t instructions, int64_t sp);
/* Looks at a single instruction that is about to run. */
INTERNAL void tracker_watch_step(FlowTracker *, const CodeBlock *, int64_t sp);

/* A stack pointer below this is a new peak. */
HOT int64_t peak_sp(const Stack *stack)
{
    return stack->base - stack->track->stack_bytes;
}

HOT void tracker_take_sp(FlowTracker *self, int64_t sp)
{
    if (unlikely(sp != self->cpu.stack->sp))
        tracker_take_sp_slow(self, sp, SP_COMPUTED);
}

HOT void tracker_end_at(FlowTracker *self, const CodeBlock *block, uint32_t instructions, int64_t sp)
{
    if (unlikely(block->first_write < instructions))
        tracker_end_at_slow(self, block, instructions, sp);
}
