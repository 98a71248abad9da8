/* What a guest CPU's events do to its tasks, its interrupts and its idle time.
 * Each function takes effect at `time`.
 */
#pragma once
#include "lib/cpu/stack.h"
#include "lib/inlined.h"

#define MOST_INTERRUPTS 64

typedef struct {
    CallTree *tree;
    Stack *stack; /* This is the last of `contexts`. */
    int64_t time;
    int64_t sp_mask;     /* The stack pointer wraps at this, unless it is 0. */
    int64_t returned_at; /* An instruction ended an interrupt at this time, which the emulator may yet report too. */
    uint64_t serial;
    uint32_t pushed;     /* A call pushes this many bytes. */
    uint32_t interrupts; /* This many are being handled. */
    uint32_t chain;      /* The call or jump that is being followed is in this inlined code. */
    bool explicit_time;
    bool decoded; /* The instructions are known. Then what the symbols explain does not count as a repair. */
    bool active, halted;
    Track *idle;
    Stack *stacks;
    Stack *contexts[MOST_INTERRUPTS + 1]; /* These are the current task, and then the handlers. */
} Cpu;

/* These add a stack, and return NULL if there is no memory. The first task is the main one. */
INTERNAL Stack *cpu_add_task(Cpu *, Track *, Routine outermost);
INTERNAL Stack *cpu_add_handler(Cpu *, Track *, int64_t code);
INTERNAL void cpu_close(Cpu *);
/* Has the innermost context run, with its first frame open. */
INTERNAL void cpu_wake(Cpu *);

INTERNAL void cpu_call(Cpu *, const Destination *, int64_t sp, uint64_t pc, uint64_t return_to, bool linked);
INTERNAL void cpu_call_from_host(Cpu *, const Destination *, int64_t sp, uint64_t return_to, bool nested);
/* Returns false if the return matches no call. Then it is for `cpu_stray_return`. */
INTERNAL bool cpu_ret(Cpu *, uint64_t target, int64_t sp);
INTERNAL void cpu_stray_return(Cpu *, const Destination *, int64_t sp);
/* Does both of those. A return that lands on a routine's entry then enters it. */
INTERNAL void cpu_return(Cpu *, const Destination *, int64_t sp);
/* The running code goes straight on into a routine's entry. */
INTERNAL void cpu_fall_into(Cpu *, const Destination *);
INTERNAL void cpu_jump(Cpu *, const Destination *, int64_t sp);
/* The guest is found at an address where no instruction has led it. */
INTERNAL void cpu_land(Cpu *, const Destination *, int64_t sp);
/* Follows an instruction that returns from an interrupt. It may also serve as a return or a jump. */
INTERNAL void cpu_resume_at(Cpu *, const Destination *, int64_t sp);
INTERNAL void cpu_unwind(Cpu *, int64_t depth);
/* Returns a handler's stack for this code that is not in use, or NULL. */
INTERNAL Stack *cpu_free_handler(const Cpu *, int64_t code);
INTERNAL void cpu_interrupt(Cpu *, Stack *handler, Routine, int64_t sp);
INTERNAL void cpu_end_interrupt(Cpu *);
INTERNAL void cpu_halt(Cpu *, uint32_t location);
INTERNAL void cpu_switch_task(Cpu *, Stack *);
/* Goes on with the task of another core. The handlers that are open on each core stay with its task. */
INTERNAL void cpu_switch_core(Cpu *, Stack *);
/* Gives a new task the frames of the running one, and counts no call. */
INTERNAL void cpu_fork(Cpu *, Stack *child);
/* Unless it is for good, each task keeps its first frame, and the main one runs on. */
INTERNAL void cpu_close_all(Cpu *, bool for_good);

HOT void cpu_count(Cpu *self, int notice, int64_t times)
{
    if (times && self->tree->running) {
        tree_notice(self->tree, notice, stack_top(self->stack)->routine.location);
        self->tree->notices[notice] += times - 1;
    }
}

HOT void cpu_stamp(Cpu *self, Track *track)
{
    track_stamp(self->tree, track, self->time, self->explicit_time);
}

HOT bool cpu_is_running(const Cpu *self)
{
    const Track *track = self->stack->track;
    return self->active && track->top == track->stack + self->stack->depth;
}

HOT Stack *cpu_running(Cpu *self)
{
    if (likely(cpu_is_running(self)))
        cpu_stamp(self, self->stack->track);
    else
        cpu_wake(self);
    return self->stack;
}

HOT void keep_frames(Cpu *self, Stack *stack, uint32_t depth)
{
    for (const Frame *kept = stack->track->stack + depth; stack->track->top > kept;)
        track_pop(self->tree, stack->track);
    stack->depth = GREATER(depth, 1);
}

/* Closes the frames from `row` on, and opens one there, which the caller fills. Returns NULL without memory.
 * A first frame that opens while the recorder is stopped is recorded from its start on. */
HOT GuestFrame *open_row(Cpu *self, Stack *stack, uint32_t row, uint32_t location, bool counted)
{
    bool from_inlined = unlikely(self->chain) && counted && row == stack->depth && self->tree->running;
    if (unlikely(row != stack->depth || !row))
        keep_frames(self, stack, row);
    if (unlikely(row == stack->allocated && !stack_grow(stack))) {
        cpu_count(self, CALLS_LOST, counted);
        return NULL;
    }
    if (!(from_inlined                                      ? track_push_from(self->tree, stack->track, self->chain, location)
          : likely(counted && (row || self->tree->running)) ? track_push(self->tree, stack->track, location, 0)
                                                            : track_push_slow(self->tree, stack->track, location, 0, false)))
        return NULL;
    stack->depth = row + 1;
    return &stack->frames[row];
}

HOT void fill_frame(Cpu *self, GuestFrame *frame, uint32_t row, Routine routine, int64_t sp, uint64_t return_to,
                    bool linked, bool adopted)
{
    *frame = (GuestFrame){routine, sp, GREATER(frame[-1].bottom, sp), return_to, ++self->serial, row, linked, adopted, false};
}

HOT void open_frame(Cpu *self, uint32_t row, Routine routine, int64_t sp, uint64_t return_to, bool linked, bool adopted)
{
    GuestFrame *frame = open_row(self, self->stack, row, routine.location, !adopted);
    if (likely(frame))
        fill_frame(self, frame, row, routine, sp, return_to, linked, adopted);
}
