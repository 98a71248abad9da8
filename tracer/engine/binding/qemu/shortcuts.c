/* Remembers the steps that the tracker has taken, and adds up what they have run. */
#include "binding/qemu/shortcuts.h"

#define FIRST_SLOTS 4
#define MOST_SLOTS (1 << 22)
#define SPARSEST 64 /* To keep its hot steps apart, a table may have this many slots for each step. */

/* A node with no shortcuts has this. */
static Shortcut no_slots[1];

/* Returns the slot of a step, or a free one. */
static Shortcut *slot_of(const NodeShortcuts *table, uint64_t words)
{
    Shortcut *slot = own_slot(table, words);
    while (slot->words != words && slot->words)
        slot = slot == table->slots + table->mask ? table->slots : slot + 1;
    return slot;
}

/* The time of these calls has gone to the frame that was open, and so on to their caller. */
static void count_calls(CallTree *tree, uint32_t caller, Change *change)
{
    Node *node = &tree->paths.nodes[change->node];
    tree->paths.nodes[caller].self_time -= change->time;
    node->self_time += change->time;
    node->calls += change->calls;
    node->min_time = node->min_time < 0 ? change->min_time : LESSER(node->min_time, change->min_time);
    node->max_time = GREATER(node->max_time, change->max_time);
    SiteEntry *entry = &tree->sites.entries[change->call_entry];
    entry->hits += change->calls;
    entry->time += change->is_recursion ? 0 : change->time;
    entry->lineless_time += change->lineless_time;
    change->calls = change->time = change->lineless_time = 0;
}

void rings_count_runs(RingReader *reader, FlowTracker *tracker)
{
    Shortcuts *self = &reader->shortcuts;
    self->uncounted = 0;
    for (uint32_t node = 0; node < self->nodes && self->epoch == tracker->cpu.tree->epoch; node++) {
        const NodeShortcuts *table = &self->by_node[node];
        for (Shortcut *each = table->slots; table->used && each <= table->slots + table->mask; each++) {
            if (each->runs)
                tracker_add_runs(tracker, node, table->routine, reader->known[each->words >> 34].block, each->runs);
            if (each->change && each->change->calls)
                count_calls(tracker->cpu.tree, node, each->change);
            each->runs = 0;
        }
    }
}

static void free_shortcuts(Shortcuts *self)
{
    for (const NodeShortcuts *table = self->by_node; table != self->by_node + self->nodes; table++) {
        for (uint32_t i = 0; table->used && i <= table->mask; i++)
            lib_free(table->slots[i].change);
        if (table->slots != no_slots)
            lib_free(table->slots);
    }
    lib_free(self->by_node);
    *self = (Shortcuts){0};
}

void shortcuts_forget(RingReader *reader, FlowTracker *tracker)
{
    rings_count_runs(reader, tracker);
    free_shortcuts(&reader->shortcuts);
}

void rings_free(RingReader *reader)
{
    if (reader)
        free_shortcuts(&reader->shortcuts);
    lib_free(reader);
}

bool shortcuts_cover(Shortcuts *self, const CallTree *tree)
{
    uint32_t nodes = tree->paths.count;
    if (nodes <= self->nodes)
        return true;
    NodeShortcuts *more = lib_realloc(self->by_node, 2 * (size_t)nodes * sizeof *more);
    if (!more)
        return false;
    for (self->by_node = more; self->nodes < 2 * nodes; self->nodes++)
        more[self->nodes] = (NodeShortcuts){no_slots};
    return true;
}

static bool grow(Shortcuts *self, NodeShortcuts *table)
{
    uint32_t mask = GREATER(2 * table->mask + 1, FIRST_SLOTS - 1);
    NodeShortcuts larger = {lib_calloc(mask + 1, sizeof(Shortcut)), mask, table->used, table->routine};
    if (!larger.slots)
        return false;
    for (const Shortcut *each = table->slots; each <= table->slots + table->mask; each++)
        if (each->words)
            *slot_of(&larger, each->words) = *each;
    if (table->slots != no_slots)
        lib_free(table->slots);
    self->slots += mask - table->mask;
    *table = larger;
    return true;
}

Shortcut *shortcuts_seek(Shortcuts *self, NodeShortcuts *table, uint64_t words)
{
    Shortcut *found = slot_of(table, words), *own = own_slot(table, words);
    if (!found->words)
        return NULL;
    if (++table->detours > 256 * (uint64_t)table->mask && table->mask < SPARSEST * table->used && self->slots < MOST_SLOTS / 2
        && grow(self, table))
        return slot_of(table, words);
    if (found->runs <= own->runs)
        return found;
    Shortcut other = *own; /* A search still finds it, as no slot in between is free. */
    *own = *found;
    *found = other;
    return own;
}

/* Returns whether the step has opened one frame under the old top, and fills in what that took. */
static bool has_called(const FlowTracker *tracker, const Before *before, const CodeBlock *ended, const Destination *to, Change *out)
{
    const CallTree *tree = tracker->cpu.tree;
    const Stack *stack = tracker->cpu.stack;
    const GuestFrame *top = stack_top(stack);
    const Frame *frame = stack->track->top;
    const SiteState *state = top_site(tracker);
    bool is_call = ended->flow == CALL && top->head == before->depth && top->return_to == ended->next;
    bool is_tail = ended->flow == JUMP && top->head + 1 == before->depth && top->serial == before->top.serial;
    if (stack->depth != before->depth + 1 || top[-1].serial != before->top.serial || !(is_call || is_tail) || frame->start == NEVER
        || to->callee <= TABLE_FULL || tree->paths.nodes[frame->node].location != to->callee)
        return false;
    *out = (Change){ended->flow, frame->node, .return_to = ended->next, .min_time = INT64_MAX, .chain = frame->chain, .callee = top->routine};
    out->is_light = tree->paths.nodes[frame->node].depth <= tree->max_depth;
    if (!tracker->sites)
        return true;
    out->site = state[-1].number;
    out->site_entry = state[-1].site;
    out->call_entry = state[-1].call;
    out->callee_entry = state->routine;
    out->is_recursion = state->outer;
    out->is_light &= !state->outer || state->outer == before->depth;
    out->claimed = state[-1].has_line ? UINT64_MAX << LINELESS : 0;
    return out->call_entry && out->callee_entry;
}

void shortcuts_remember(RingReader *reader, FlowTracker *tracker, const Before *before, uint32_t from, uint32_t to, int64_t sp)
{
    Shortcuts *self = &reader->shortcuts;
    const Cpu *cpu = &tracker->cpu;
    const Stack *stack = cpu->stack;
    Known *last = &reader->known[from], *next = &reader->known[to];
    const CodeBlock *ended = last->block;
    if (stack != before->stack || !cpu_is_running(cpu) || !cpu->tree->running || ended->next_piece || ended->reach > INT16_MAX
        || ended->pushed != (int16_t)ended->pushed || ended->count > 4096 || (tracker->sites && !top_site(tracker))
        || cpu->tree->paths.nodes[before->node].location != before->top.routine.location || before->top.routine.location <= TABLE_FULL)
        return;
    Change change = {NEXT};
    const GuestFrame *top = stack_top(stack);
    if (stack->depth == before->depth && top->serial == before->top.serial && stack->track->top->node == before->node) {
        bool is_plain = ended->flow <= JUMP || (ended->flow == TRAP && !cpu->interrupts);
        if (last->writer || !(keeps_frame(ended, next->address) || is_plain))
            return;
        next->is_jumped_to |= !keeps_frame(ended, next->address) && !next->block->to->function.end;
    } else if (cpu->interrupts || reader->elsewhere) {
        return;
    } else if (ended->flow == RETURN) {
        if (before->top.return_to != next->address || stack->depth != before->top.head || next->block->at_entry
            || sp != before->top.sp + ended->stacked || last->writer == SP_LOADED || last->writes_after_anchor
            || (last->writer && !last->has_anchor))
            return;
        change = (Change){RETURN, stack->track->top->node, .has_writer = last->writer, .stacked = ended->stacked};
    } else if (last->writer || !has_called(tracker, before, ended, next->block->to, &change)) {
        return;
    }
    uint32_t routine = (uint32_t)ended->owner;
    if (tracker->sites && ended->owner >> 32 != cpu->tree->epoch)
        return;
    if (self->slots > MOST_SLOTS || self->epoch != cpu->tree->epoch)
        shortcuts_forget(reader, tracker);
    self->epoch = cpu->tree->epoch;
    if (!shortcuts_cover(self, cpu->tree))
        return;
    NodeShortcuts *table = &self->by_node[before->node];
    uint64_t words = (uint64_t)from << 34 | to << 2;
    if (slot_of(table, words)->words || (table->used >= (table->mask + 1) / 2 && !grow(self, table)))
        return;
    Change *kept = change.flow == NEXT ? NULL : lib_realloc(NULL, sizeof *kept);
    if (kept) {
        *kept = change;
        kept->address = next->address;
    } else if (change.flow != NEXT) {
        return;
    }
    uint64_t ticks = (uint64_t)(ended->count - ended->with_lines) << LINELESS | ended->count;
    *slot_of(table, words) = (Shortcut){words, ticks, 0, (int16_t)ended->pushed, (int16_t)ended->reach, kept};
    table->used++;
    table->routine = routine;
}
