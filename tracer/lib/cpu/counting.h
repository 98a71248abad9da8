/* Counts a tracker's instructions at their sites.
 *
 * A single instruction puts its frame at its site. A block leaves its frame at none, except during a
 * call, and its runs are added to the entries of its instructions in bulk. So is its time to inlined
 * functions and to the lines of each node.
 */
#pragma once
#include "lib/cpu/watching.h"

/* Finds a block's entries in the open frame. Returns false if that has none. */
INTERNAL bool tracker_own(FlowTracker *, CodeBlock *);
/* Counts a run of a block that is not listed for the open frame. Returns that frame's `run_key`. */
INTERNAL uint64_t tracker_list(FlowTracker *, CodeBlock *);
INTERNAL void tracker_count_part(FlowTracker *, CodeBlock *, uint32_t instructions);
/* Adds runs that a block has had in a node whose sites are under `routine`. The node has had their time. */
INTERNAL void tracker_add_runs(FlowTracker *, uint32_t node, uint32_t routine, const CodeBlock *, int64_t runs);
/* Adds the runs of all blocks to the entries. */
INTERNAL void tracker_count_sites(FlowTracker *);

/* Returns NULL until the track has been at a site. */
HOT SiteState *top_site(const FlowTracker *self)
{
    const Stack *stack = self->cpu.stack;
    return likely(stack->track->state & SITED) ? &stack->track->site_states[stack->depth] : NULL;
}

HOT uint64_t owner_key(const FlowTracker *self, const SiteState *top)
{
    return top && top->routine ? self->cpu.tree->epoch << 32 | top->routine : UINT64_MAX;
}

#define BY_PATH ((uint32_t)1 << 31)

HOT uint64_t path_key(const FlowTracker *self)
{
    return self->cpu.tree->epoch << 32 | BY_PATH | self->cpu.stack->track->top->node;
}

/* A block's runs can be added up for as long as this stays the same. */
HOT uint64_t run_key(const FlowTracker *self)
{
    uint64_t key = owner_key(self, top_site(self));
    return self->by_path && (key != UINT64_MAX || !self->sites) ? path_key(self) : key;
}

/* The CPU must be running. */
HOT void tracker_set_site(FlowTracker *self, CodeBlock *block, uint32_t instruction)
{
    Cpu *cpu = &self->cpu;
    uint32_t number = block->instructions[instruction].site, depth = cpu->stack->depth;
    if ((likely(block->owner == owner_key(self, top_site(self))) || tracker_own(self, block))
        && likely(block->instructions[instruction].entry))
        sites_move(cpu->tree, cpu->stack->track, top_site(self), depth, number, block->instructions[instruction].entry);
    else
        sites_at_slow(cpu->tree, cpu->stack->track, depth, number, false);
}

HOT void tracker_count_hit(FlowTracker *self, const CodeBlock *block)
{
    CallTree *tree = self->cpu.tree;
    const SiteState *top = top_site(self);
    if (likely(top && top->site && top->number == block->instructions[0].site))
        tree->sites.entries[top->site].hits += tree->running;
    else
        sites_at_slow(tree, self->cpu.stack->track, self->cpu.stack->depth, block->instructions[0].site, true);
}

/* The pending instruction has run, and changed no frame. */
HOT void tracker_pass(FlowTracker *self)
{
    cpu_running(&self->cpu);
    if (self->sites)
        tracker_count_hit(self, self->pending);
}

/* The CPU must be running. */
HOT void tracker_begin_instruction(FlowTracker *self, CodeBlock *block, int64_t sp)
{
    self->pending = block;
    self->last_sp = sp;
    if (unlikely(sp != self->cpu.stack->sp || block->has_span))
        tracker_watch_step(self, block, sp);
    if (self->sites)
        tracker_set_site(self, block, 0);
}
