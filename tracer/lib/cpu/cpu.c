#include "lib/cpu/cpu.h"

#define STACK_SLACK 256 /* A stack is taken to reach this far above its outermost call. */

Stack *cpu_add_task(Cpu *self, Track *track, Routine outermost)
{
    Stack **end = &self->stacks;
    while (*end)
        end = &(*end)->next;
    *end = stack_new(track, outermost);
    if (*end)
        (*end)->sp = NO_SP;
    if (!self->stack)
        self->stack = self->contexts[0] = *end;
    return *end;
}

Stack *cpu_add_handler(Cpu *self, Track *track, int64_t code)
{
    Stack *stack = cpu_add_task(self, track, (Routine){0, 0, 0});
    if (stack) {
        stack->is_handler = true;
        stack->code = code;
    }
    return stack;
}

void cpu_close(Cpu *self)
{
    while (self->stacks) {
        Stack *first = self->stacks;
        self->stacks = first->next;
        stack_free(first);
    }
}

void cpu_wake(Cpu *self)
{
    Stack *stack = self->stack;
    if (self->halted) {
        cpu_stamp(self, self->idle);
        track_set_state(self->tree, self->idle, PAUSED, true);
        track_unwind(self->tree, self->idle, 0);
        self->halted = false;
    }
    cpu_stamp(self, stack->track);
    if (!self->active)
        track_set_state(self->tree, stack->track, PAUSED, false);
    self->active = true;
    if (track_depth(stack->track) != stack->depth) /* It is new, or exit_all has closed its frames. */
        open_row(self, stack, 0, stack->frames[0].routine.location, true);
}

/* Pauses the innermost context. */
static void leave(Cpu *self)
{
    track_set_state(self->tree, cpu_running(self)->track, PAUSED, true);
    self->active = false;
}

static void close_stack(Cpu *self, Stack *stack, uint32_t keep)
{
    if (keep < track_depth(stack->track))
        cpu_stamp(self, stack->track);
    keep_frames(self, stack, keep);
    stack->in_use = false;
    stack->over = NULL;
    stack->sp = NO_SP;
}

static void drop_interrupt(Cpu *self)
{
    leave(self);
    close_stack(self, self->stack, 0);
    self->stack = self->contexts[--self->interrupts];
    cpu_running(self);
}

static void return_from_interrupt(Cpu *self)
{
    drop_interrupt(self);
    self->returned_at = self->time;
}

static bool narrow(const Cpu *self, int64_t widest_mask)
{
    return self->sp_mask && self->sp_mask <= widest_mask;
}

/* Returns whether `sp` shows that the state which a handler interrupted is off the stack. */
static bool abandoned(Cpu *self, Stack *stack, int64_t sp, uint64_t address)
{
    int64_t saved = stack->frames[0].sp;
    if (saved == NO_SP || sp < saved || stack->switched || stack->own_stack)
        return false;
    if (narrow(self, 0xFF)) /* Such a CPU has no room for a second stack. */
        return true;
    const GuestFrame *outer = stack_top(self->contexts[self->interrupts - 1]);
    if (sp > GREATER(saved, outer->bottom) + STACK_SLACK) {
        stack->own_stack = true;
        return false;
    }
    /* A wider CPU may enter a handler without pushing anything. */
    return !holds(&stack_top(stack)->routine, address)
           && (sp > saved || narrow(self, 0xFFFF) || holds(&outer->routine, address));
}

/* Returns `sp` with its wraps undone, after leaving each handler that it shows to be abandoned. */
HOT int64_t unwrapped(Cpu *self, int64_t sp, uint64_t address)
{
    for (;;) {
        Stack *stack = cpu_running(self);
        int64_t unwrapped_sp = stack_unwrap(stack, sp, self->sp_mask);
        if (likely(!self->interrupts) || !abandoned(self, stack, unwrapped_sp, address))
            return unwrapped_sp;
        drop_interrupt(self);
        cpu_count(self, INTERRUPTS_ABANDONED, 1);
    }
}

/* Counts the calls from `row` on, which are about to be closed without a return. */
HOT void repair(Cpu *self, uint32_t row, bool understood)
{
    if (unlikely(row < self->stack->depth) && !(self->decoded && understood))
        cpu_count(self, FRAMES_UNWOUND, stack_calls_from(self->stack, row));
}

HOT void open_call(Cpu *self, uint32_t depth, const Destination *to, int64_t sp, uint64_t return_to, bool linked)
{
    Stack *stack = self->stack;
    if (unlikely(stack->frames[depth - 1].sp == sp) && linked && return_to != NOWHERE) {
        uint32_t live = depth;
        depth = stack_without_repeat(stack, depth, sp, return_to);
        cpu_count(self, FRAMES_UNWOUND, stack_calls_from(stack, depth) - stack_calls_from(stack, live));
    }
    open_frame(self, depth, callee_of(to), sp, return_to, linked, false);
}

void cpu_call(Cpu *self, const Destination *to, int64_t sp, uint64_t pc, uint64_t return_to, bool linked)
{
    sp = unwrapped(self, sp, pc);
    uint32_t depth = stack_live_depth(self->stack, sp, pc);
    repair(self, depth, holds(&self->stack->frames[depth - 1].routine, pc));
    open_call(self, depth, to, sp, return_to, linked);
}

void cpu_call_from_host(Cpu *self, const Destination *to, int64_t sp, uint64_t return_to, bool nested)
{
    Stack *stack = cpu_running(self);
    int64_t bottom = stack_top(stack)->bottom;
    bool afresh = !nested && bottom != NO_SP && sp >= bottom;
    uint32_t depth = afresh ? 1 : nested ? stack->depth : stack_live_depth(stack, sp, NOWHERE);
    open_call(self, depth, to, sp, return_to, !self->pushed);
}

/* Returns whether a plain return that matches no call ends an interrupt, as `ei; ret` does. */
static bool leaves_handler(const Cpu *self, int64_t sp, uint64_t target)
{
    const Stack *stack = self->stack;
    const GuestFrame *top = stack_top(stack);
    bool by_link = self->decoded && !self->pushed && !holds(&top->routine, target);
    return stack->is_handler && (sp == stack->frames[0].sp || (!top->head && (stack->switched || by_link)));
}

bool cpu_ret(Cpu *self, uint64_t target, int64_t sp)
{
    Stack *stack = cpu_running(self);
    const GuestFrame *top = stack_top(stack);
    if (likely(top->return_to == target && top->head)) {
        keep_frames(self, stack, top->head);
        return true;
    }
    int64_t unwrapped_sp = stack_unwrap(stack, sp, self->sp_mask);
    uint32_t row = stack_returning_call(stack, unwrapped_sp, target);
    if (unlikely(!row)) {
        if (leaves_handler(self, unwrapped_sp, target)) {
            return_from_interrupt(self);
            return true;
        }
        unwrapped_sp = unwrapped(self, sp, target);
        stack = self->stack;
        if (!(row = stack_returning_call(stack, unwrapped_sp, target)))
            return false;
    }
    repair(self, row + 1, holds(&stack->frames[row - 1].routine, target));
    keep_frames(self, stack, row);
    return true;
}

/* Enters a routine by a tail call from the innermost of `depth` frames, unless that is the routine. */
static void enter_by_jump(Cpu *self, uint32_t depth, const Destination *to)
{
    Stack *stack = self->stack;
    if (to->callee == stack->frames[depth - 1].routine.location) {
        keep_frames(self, stack, depth);
        return;
    }
    GuestFrame tail;
    uint32_t row = stack_tail_call(stack, depth, callee_of(to), &tail);
    GuestFrame *frame = open_row(self, stack, row, to->callee, true);
    if (frame)
        *frame = tail;
}

void cpu_fall_into(Cpu *self, const Destination *to)
{
    enter_by_jump(self, cpu_running(self)->depth, to);
}

/* Returns whether a jump only ends the innermost call. A longjmp may land on its return address too. */
static bool is_return(const Stack *stack, uint64_t target, int64_t sp)
{
    const GuestFrame *top = stack_top(stack), *caller = &stack->frames[top->head ? top->head - 1 : 0];
    return top->return_to == target && top->head && top->sp <= sp
           && (!caller->head || caller->adopted || caller->sp > sp || top->sp == sp);
}

static void follow_jump(Cpu *self, const Destination *to, int64_t sp, bool adopt)
{
    Stack *stack = self->stack;
    const GuestFrame *frames = stack->frames, *last = stack_top(stack);
    uint64_t target = to->address;
    if (is_return(stack, target, sp)) {
        keep_frames(self, stack, last->head);
        if (has_symbol(to))
            cpu_fall_into(self, to);
        return;
    }
    uint32_t depth = stack_live_depth(stack, sp, target), kept = depth;
    const GuestFrame *top = &frames[depth - 1];
    if (is_entry(to)) {
        repair(self, depth, true);
        enter_by_jump(self, depth, to);
        return;
    }
    if (!holds(&top->routine, target) && to->function.end) {
        int64_t row = stack_chain_row(stack, depth, to->function.location);
        if (row < 0 && holds(&frames[top->head].routine, target))
            row = top->head;
        kept = row < 0 ? depth : (uint32_t)row + 1;
    }
    bool found = holds(&frames[kept - 1].routine, target);
    repair(self, depth, found || adopt);
    adopt = adopt || last->adopted > top->adopted || (depth == 1 && !top->routine.end);
    if (found || !(adopt && self->decoded && to->function.end)) {
        keep_frames(self, stack, kept);
        return;
    }
    open_frame(self, top->adopted ? top->head : depth, to->function, sp, NOWHERE, true, true);
}

void cpu_stray_return(Cpu *self, const Destination *to, int64_t sp)
{
    sp = unwrapped(self, sp, to->address);
    GuestFrame top = *stack_top(self->stack);
    bool leaves = top.adopted && sp >= top.sp;
    if (leaves)
        keep_frames(self, self->stack, top.head);
    follow_jump(self, to, sp, leaves);
    bool understood = top.adopted || !top.head || holds(&stack_top(self->stack)->routine, to->address);
    cpu_count(self, UNMATCHED_RETURNS, !(self->decoded && understood));
}

/* Returns whether a return to a routine's entry is only a way of jumping there, as in a linker's thunk. */
static bool jumps_by_return(Cpu *self, const Destination *to, int64_t sp)
{
    Stack *stack = cpu_running(self);
    sp = stack_unwrap(stack, sp, self->sp_mask);
    uint32_t row = stack_returning_call(stack, sp, to->address);
    if (row)
        return stack->frames[row].linked && stack->frames[row].return_to != to->address;
    if (!stack->is_handler || self->pushed || stack->switched)
        return false;
    return !holds(&stack_top(self->contexts[self->interrupts - 1])->routine, to->address);
}

void cpu_return(Cpu *self, const Destination *to, int64_t sp)
{
    uint32_t interrupts = self->interrupts;
    bool is_foreseen = stack_top(self->stack)->return_to == to->address;
    if (unlikely(is_entry(to)) && self->decoded && jumps_by_return(self, to, sp))
        cpu_jump(self, to, sp);
    else if (unlikely(!cpu_ret(self, to->address, sp)))
        cpu_stray_return(self, to, sp);
    else if (unlikely(has_symbol(to)) && interrupts == self->interrupts)
        cpu_fall_into(self, to);
    else if (unlikely(!is_foreseen) && self->decoded && interrupts == self->interrupts && to->function.end)
        cpu_jump(self, to, sp); /* A retpoline's return may lead back into the routine that jumped to it. */
}

void cpu_jump(Cpu *self, const Destination *to, int64_t sp)
{
    follow_jump(self, to, unwrapped(self, sp, to->address), false);
}

void cpu_land(Cpu *self, const Destination *to, int64_t sp)
{
    follow_jump(self, to, unwrapped(self, sp, to->address), true);
}

void cpu_resume_at(Cpu *self, const Destination *to, int64_t sp)
{
    Stack *stack = cpu_running(self);
    const GuestFrame *top = stack_top(stack);
    int64_t unwrapped_sp = stack_unwrap(stack, sp, self->sp_mask), saved = stack->frames[0].sp;
    int64_t reach = narrow(self, 0xFFFF) ? 16 : 128;
    if (top->head && top->bottom == OWN_STACK && saved != OWN_STACK) { /* The host has called a handler, which ends here. */
        while (top->sp != OWN_STACK)
            top--;
        keep_frames(self, stack, top->head);
        cpu_land(self, to, sp);
    } else if (self->pushed && top->head && top->sp == unwrapped_sp && !top->adopted) {
        keep_frames(self, stack, top->head);
    } else if (!stack->is_handler
               || (self->pushed && !stack->switched && unwrapped_sp < saved && top->sp - reach <= unwrapped_sp)) {
        cpu_jump(self, to, sp);
    } else {
        return_from_interrupt(self);
    }
}

void cpu_unwind(Cpu *self, int64_t depth)
{
    Stack *stack = cpu_running(self);
    if (0 < depth && depth < stack->depth)
        keep_frames(self, stack, (uint32_t)depth);
}

Stack *cpu_free_handler(const Cpu *self, int64_t code)
{
    Stack *stack = self->stacks;
    while (stack && !(stack->is_handler && stack->code == code && !stack->in_use))
        stack = stack->next;
    return stack;
}

void cpu_interrupt(Cpu *self, Stack *handler, Routine routine, int64_t sp)
{
    if (sp != NO_SP)
        unwrapped(self, sp, NOWHERE);
    leave(self);
    if (self->interrupts == MOST_INTERRUPTS) {
        close_stack(self, self->contexts[1], 0);
        memmove(&self->contexts[1], &self->contexts[2], --self->interrupts * sizeof *self->contexts);
        cpu_count(self, INTERRUPTS_ABANDONED, 1);
    }
    handler->frames[0] = (GuestFrame){.routine = routine, .sp = sp, .bottom = sp, .return_to = NOWHERE, .serial = ++self->serial};
    handler->switched = handler->own_stack = false;
    handler->in_use = true;
    self->stack = self->contexts[++self->interrupts] = handler;
    self->returned_at = NEVER;
    cpu_running(self);
}

void cpu_end_interrupt(Cpu *self)
{
    Stack *stack = cpu_running(self);
    int64_t returned_at = self->returned_at;
    self->returned_at = NEVER;
    if (!stack->is_handler) {
        cpu_count(self, UNMATCHED_INTERRUPT_ENDS, returned_at == NEVER);
    } else if (returned_at != self->time) {
        cpu_count(self, FRAMES_UNWOUND, stack_calls_from(stack, 1));
        drop_interrupt(self);
    }
}

void cpu_halt(Cpu *self, uint32_t location)
{
    if (self->halted)
        return;
    leave(self);
    self->halted = true;
    cpu_stamp(self, self->idle);
    track_set_state(self->tree, self->idle, PAUSED, false);
    track_push_slow(self->tree, self->idle, location, 0, self->tree->running);
}

void cpu_switch_task(Cpu *self, Stack *task)
{
    leave(self);
    for (uint32_t i = 1; i <= self->interrupts; i++)
        self->contexts[i]->switched |= task != self->contexts[0];
    self->contexts[0] = task;
    self->stack = self->contexts[self->interrupts];
    cpu_running(self);
}

void cpu_switch_core(Cpu *self, Stack *task)
{
    leave(self);
    for (; self->interrupts; self->interrupts--)
        self->contexts[self->interrupts - 1]->over = self->contexts[self->interrupts];
    for (self->stack = self->contexts[0] = task; task->over; task = self->stack) {
        self->stack = self->contexts[++self->interrupts] = task->over;
        task->over = NULL;
    }
    cpu_running(self);
}

void cpu_fork(Cpu *self, Stack *child)
{
    Stack *parent = cpu_running(self);
    Track *track = child->track;
    cpu_switch_core(self, child);
    for (uint32_t row = child->depth; row < parent->depth; row++) {
        uint32_t own = track->top->node, chain = parent->track->stack[row + 1].chain, site = sites_number(parent->track, row);
        if (site != NO_SITE)
            sites_at_slow(self->tree, track, row, site, false);
        track->top->node = inlined_node(self->tree, own, chain);
        GuestFrame *frame = open_row(self, child, row, parent->frames[row].routine.location, false);
        track->stack[row].node = own;
        if (!frame)
            break;
        *frame = parent->frames[row];
        track->top->chain = chain;
    }
    child->sp = parent->sp;
    child->base = parent->base;
    child->home = parent->home;
    cpu_switch_core(self, parent);
}

void cpu_close_all(Cpu *self, bool for_good)
{
    leave(self);
    for (Stack *stack = self->stacks; stack; stack = stack->next)
        close_stack(self, stack, !stack->is_handler && !for_good);
    self->interrupts = 0;
    self->stack = self->contexts[0] = self->stacks;
    if (!for_good)
        cpu_running(self);
}
