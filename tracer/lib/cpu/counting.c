#include "lib/cpu/counting.h"

static void add_runs(FlowTracker *self, const CodeBlock *block, uint32_t instructions, int64_t runs)
{
    CallTree *tree = self->cpu.tree;
    for (uint32_t i = 0; i < instructions && block->owner >> 32 == tree->epoch; i++) {
        SiteEntry *entry = &tree->sites.entries[block->instructions[i].entry];
        entry->hits += runs;
        entry->time += self->counts_time ? runs : 0;
        tree->notices[SITES_FOLDED] += block->instructions[i].entry ? 0 : runs;
    }
}

bool tracker_own(FlowTracker *self, CodeBlock *block)
{
    Stack *stack = self->cpu.stack;
    add_runs(self, block, block->runs ? block->count : 0, block->runs);
    block->runs = block->counting = block->callee = 0;
    for (uint32_t i = 0; i < block->count; i++)
        block->instructions[i].entry = sites_entry(self->cpu.tree, stack->track, stack->depth, block->instructions[i].site);
    uint64_t key = owner_key(self, top_site(self));
    block->owner = key == UINT64_MAX ? 0 : key;
    return block->owner;
}

uint64_t tracker_list(FlowTracker *self, CodeBlock *block)
{
    if (block->owner != owner_key(self, top_site(self)) && !tracker_own(self, block))
        return UINT64_MAX;
    if (!block->listed) {
        block->listed = true;
        block->next_listed = self->listed;
        self->listed = block;
    }
    block->runs++;
    return block->counting = block->owner;
}

void tracker_count_part(FlowTracker *self, CodeBlock *block, uint32_t instructions)
{
    CallTree *tree = self->cpu.tree;
    self->executed += instructions;
    if (!instructions || !self->sites || !tree->running)
        return;
    if (block->owner == owner_key(self, top_site(self)) || tracker_own(self, block))
        add_runs(self, block, instructions, 1);
    for (uint32_t i = 0; self->counts_time && i < instructions; i++)
        self->cpu.stack->track->site_since += site_has_line(tree, block->instructions[i].site);
}

void tracker_count_sites(FlowTracker *self)
{
    for (; self->listed; self->listed = self->listed->next_listed) {
        add_runs(self, self->listed, self->listed->count, self->listed->runs);
        self->listed->runs = self->listed->counting = 0;
        self->listed->listed = false;
    }
}
