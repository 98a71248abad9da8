#include "lib/cpu/watching.h"

#include "lib/counters.h"
#include "lib/inlined.h"

/* A stack pointer that is set to more than this from where it was may be another stack's. */
#define NEAR 256

void tracker_sum_up(FlowTracker *self, CodeBlock *block)
{
    block->first_write = block->count;
    for (uint32_t i = 0; i < block->count; i++) {
        const GuestInstruction *each = &block->instructions[i];
        block->with_lines += site_has_line(self->cpu.tree, each->site);
        block->by_path |= each->chain || each->line;
        block->has_span |= each->begins || each->ends;
        if (block->first_write == block->count)
            block->reach = GREATER(block->reach, block->pushed);
        if (each->writer && block->first_write == block->count)
            block->first_write = i;
        block->instructions[i].pushed_before = block->pushed;
        block->pushed += each->pushes;
    }
    if (block->has_span || self->counts_memory)
        block->reach = ALWAYS;
    self->by_path |= block->by_path && self->counts_time;
}

static void note_depth(FlowTracker *self, int64_t sp, uint32_t chain)
{
    const Stack *stack = self->cpu.stack;
    Track *track = stack->track;
    if (sp < peak_sp(stack) && stack->sp != NO_SP && self->cpu.tree->running && track_depth(track)) {
        track->stack_bytes = stack->base - sp;
        track->peak_node = inlined_node(self->cpu.tree, track->top->node, self->counts_time ? chain : NO_CHAIN);
    }
}

static void pass_spans(FlowTracker *self, const GuestInstruction *instruction, int64_t time)
{
    CallTree *tree = self->cpu.tree;
    time += tree->offset;
    for (uint32_t number = 0; number < tree->span_count && tree->running; number++) {
        Span *span = &tree->spans[number];
        if (instruction->ends >> number & 1 && span->begun != NEVER) {
            int64_t length = GREATER(time - span->begun, 0);
            span->min = span->count++ ? LESSER(span->min, length) : length;
            span->max = GREATER(span->max, length);
            span->total += length;
            span->begun = NEVER;
        }
        if (instruction->begins >> number & 1 && span->begun == NEVER)
            span->begun = time;
    }
}

static void count_accesses(FlowTracker *self, GuestInstruction *instruction)
{
    CallTree *tree = self->cpu.tree;
    Track *track = self->cpu.stack->track;
    for (int kind = READS; kind <= WRITES; kind++) {
        uint64_t more = instruction->accesses[kind] - instruction->counted[kind];
        instruction->counted[kind] += more;
        if (!more || !tree->running)
            continue;
        uint32_t node = inlined_node(tree, track->top->node, self->counts_time ? instruction->chain : NO_CHAIN);
        uint32_t entry = self->sites ? sites_entry(tree, track, track_depth(track), instruction->site) : 0;
        counter_add(tree, track, node, entry, site_has_line(tree, instruction->site), self->memory_counters[kind], (int64_t)more);
    }
}

void tracker_watch(FlowTracker *self, CodeBlock *block, uint32_t instructions, int64_t sp, int64_t time)
{
    for (uint32_t i = 0; i < instructions; i++) {
        GuestInstruction *each = &block->instructions[i];
        if (i <= block->first_write)
            note_depth(self, sp - each->pushed_before, each->chain);
        if (each->begins || each->ends)
            pass_spans(self, each, time + i);
        if (self->counts_memory)
            count_accesses(self, each);
    }
}

/* Returns whether the guest has gone over to another stack, or has only now set its stack up. */
static bool is_switch(const Cpu *cpu, int64_t sp, int64_t moved, int writer)
{
    const Stack *stack = cpu->stack;
    int64_t far = cpu->sp_mask && cpu->sp_mask <= 0xFFFF ? 1 << 11 : 1 << 24;
    bool is_set = writer == SP_LOADED || (writer == SP_COPIED && !stack_top(stack)->head);
    return moved < -far || sp > stack->base + NEAR || (moved < -NEAR && is_set);
}

void tracker_take_sp_slow(FlowTracker *self, int64_t sp, int writer)
{
    Stack *stack = self->cpu.stack;
    int64_t mask = self->cpu.sp_mask;
    if (stack->sp == NO_SP) {
        stack->base = stack->home = stack->sp = sp;
        return;
    }
    int64_t moved = sp - stack->sp;
    if (mask == 0xFF || (mask && ((moved + NEAR) & mask) < 2 * NEAR)) /* It may have wrapped. */
        moved = ((moved + mask / 2) & mask) - mask / 2;
    stack->sp += moved;
    if (!is_switch(&self->cpu, stack->sp, moved, writer))
        return;
    bool is_home = stack->home - stack->track->stack_bytes <= sp && sp <= stack->home + NEAR;
    stack->sp = sp;
    stack->base = is_home ? stack->home : sp;
    if (!stack_top(stack)->head)
        stack->home = stack->base;
}

void tracker_end_at_slow(FlowTracker *self, const CodeBlock *block, uint32_t instructions, int64_t sp)
{
    const GuestInstruction *all = block->instructions;
    int64_t pushed = instructions < block->count ? all[instructions].pushed_before : block->pushed;
    uint32_t last = instructions - 1;
    while (!all[last].writer)
        last--;
    int writer = all[last].writer;
    for (uint32_t i = last; i && writer == SP_COMPUTED && all[i - 1].writer; i--)
        writer = all[i - 1].writer;
    if (self->inner_sp != NO_SP)
        note_depth(self, self->inner_sp, all[block->first_write].chain);
    self->inner_sp = NO_SP;
    int64_t written = sp + pushed - all[last].pushed_before - all[last].pushes;
    tracker_take_sp_slow(self, written, writer);
    for (uint32_t i = last + 1; i < instructions; i++)
        note_depth(self, sp + pushed - all[i].pushed_before, all[i].chain);
    self->cpu.stack->sp = sp;
}

void tracker_watch_step(FlowTracker *self, const CodeBlock *block, int64_t sp)
{
    tracker_take_sp_slow(self, sp, SP_COPIED);
    note_depth(self, self->cpu.stack->sp, NO_CHAIN);
    if (block->has_span)
        pass_spans(self, block->instructions, self->cpu.time);
}
