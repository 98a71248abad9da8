#include "lib/cpu/counting.h"

/* A block's runs in one node, which wait to be shared out among its inlined functions and lines. */
typedef struct {
    uint32_t node, serial;
    const CodeBlock *block;
    int64_t runs;
    uint64_t epoch;
} NodeRuns;

#define MOST_NODE_RUNS (1 << 18)

static void share_out(CallTree *tree, uint32_t node, const CodeBlock *block, uint32_t instructions, int64_t runs)
{
    const GuestInstruction *first = block->instructions, *end = first + instructions, *next;
    for (; first < end && tree->paths.nodes[node].parent; first = next) {
        for (next = first; next < end && next->chain == first->chain && next->line == first->line;)
            next++;
        int64_t time = runs * (next - first);
        uint32_t inner = inlined_node(tree, node, first->chain);
        tree->paths.nodes[node].self_time -= time;
        tree->paths.nodes[inner].self_time += time;
        Tally *tally = first->line > SITE_TABLE_FULL ? tally_of(tree, inner, NODE_LINE + first->line) : NULL;
        if (tally)
            tally->amount += time;
    }
}

static void share_all_out(FlowTracker *self)
{
    Trie *waiting = &self->runs_by_node;
    for (uint32_t n = 1; n < waiting->count; n++) {
        const NodeRuns *row = (const NodeRuns *)waiting->rows + n;
        if (row->epoch == self->cpu.tree->epoch)
            share_out(self->cpu.tree, row->node, row->block, row->block->count, row->runs);
    }
    if (waiting->count > 1) {
        trie_close(waiting);
        *waiting = (Trie){0};
    }
}

/* Notes the runs that a block has had in the node of its `counting`. */
static void leave_node(FlowTracker *self, CodeBlock *block)
{
    CallTree *tree = self->cpu.tree;
    Trie *waiting = &self->runs_by_node;
    int64_t runs = block->runs - block->earlier_runs;
    uint32_t node = (uint32_t)block->counting & ~BY_PATH, number = 0;
    block->earlier_runs = block->runs;
    if (!block->by_path || !runs || !(block->counting & BY_PATH) || block->counting >> 32 != tree->epoch || !node)
        return;
    if (waiting->count >= MOST_NODE_RUNS)
        share_all_out(self);
    if (!waiting->count && !trie_open(waiting, sizeof(NodeRuns))) {
        trie_close(waiting);
        *waiting = (Trie){0};
    } else if (!(number = *trie_slot(waiting, sizeof(NodeRuns), node, block->serial))) {
        number = trie_add(waiting, sizeof(NodeRuns), node, block->serial);
    }
    if (!number) {
        share_out(tree, node, block, block->count, runs);
        return;
    }
    NodeRuns *row = (NodeRuns *)waiting->rows + number;
    *row = (NodeRuns){node, block->serial, block, (row->epoch == tree->epoch ? row->runs : 0) + runs, tree->epoch};
}

static void add_hits(FlowTracker *self, uint32_t number, int64_t hits)
{
    CallTree *tree = self->cpu.tree;
    tree->sites.entries[number].hits += hits;
    tree->sites.entries[number].time += self->counts_time ? hits : 0;
    tree->notices[SITES_FOLDED] += number ? 0 : hits;
}

static void add_runs(FlowTracker *self, const CodeBlock *block, uint32_t instructions, int64_t runs)
{
    for (uint32_t i = 0; i < instructions && block->owner >> 32 == self->cpu.tree->epoch; i++)
        add_hits(self, block->instructions[i].entry, runs);
}

void tracker_add_runs(FlowTracker *self, uint32_t node, uint32_t routine, const CodeBlock *block, int64_t runs)
{
    CallTree *tree = self->cpu.tree;
    if (block->by_path)
        share_out(tree, node, block, block->count, runs);
    if (self->sites && block->owner == (tree->epoch << 32 | routine)) {
        add_runs(self, block, block->count, runs);
        return;
    }
    for (const GuestInstruction *each = block->instructions; self->sites && each < block->instructions + block->count; each++)
        add_hits(self, each->site == SITE_TABLE_FULL ? 0 : sites_child(tree, routine, each->site), runs);
}

bool tracker_own(FlowTracker *self, CodeBlock *block)
{
    Stack *stack = self->cpu.stack;
    leave_node(self, block);
    add_runs(self, block, block->runs ? block->count : 0, block->runs);
    block->runs = block->earlier_runs = block->counting = block->callee = 0;
    for (uint32_t i = 0; i < block->count; i++)
        block->instructions[i].entry = sites_entry(self->cpu.tree, stack->track, stack->depth, block->instructions[i].site);
    uint64_t key = owner_key(self, top_site(self));
    block->owner = key == UINT64_MAX ? 0 : key;
    return block->owner;
}

uint64_t tracker_list(FlowTracker *self, CodeBlock *block)
{
    if (self->sites && block->owner != owner_key(self, top_site(self)) && !tracker_own(self, block))
        return UINT64_MAX;
    leave_node(self, block);
    if (!block->listed) {
        block->listed = true;
        block->next_listed = self->listed;
        self->listed = block;
    }
    block->runs++;
    return block->counting = run_key(self);
}

void tracker_count_part(FlowTracker *self, CodeBlock *block, uint32_t instructions)
{
    CallTree *tree = self->cpu.tree;
    Stack *stack = self->cpu.stack;
    tracker_watch(self, block, instructions, stack->sp, self->executed);
    if (stack->sp != NO_SP)
        stack->sp -= block->instructions[instructions].pushed_before;
    self->executed += instructions;
    if (self->by_path && tree->running)
        share_out(tree, stack->track->top->node, block, instructions, 1);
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
        leave_node(self, self->listed);
        add_runs(self, self->listed, self->listed->count, self->listed->runs);
        self->listed->runs = self->listed->earlier_runs = self->listed->counting = 0;
        self->listed->listed = false;
    }
    share_all_out(self);
}
