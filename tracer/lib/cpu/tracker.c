#include "lib/cpu/counting.h"

#define MOST_DESTINATIONS (1 << 17)

void tracker_open(FlowTracker *self, CallTree *tree, int sp_bits)
{
    int64_t sp_mask = sp_bits && sp_bits < 61 ? ((int64_t)1 << sp_bits) - 1 : 0;
    self->cpu = (Cpu){.tree = tree, .sp_mask = sp_mask, .returned_at = NEVER};
    self->expected = NOWHERE;
    self->last_sp = self->inner_sp = NO_SP;
    self->handled_until = NEVER;
}

Destination *tracker_learn(FlowTracker *self, uint64_t address, int64_t bank, Routine function, bool may_forget)
{
    if (may_forget && self->destinations.used >= MOST_DESTINATIONS && !self->blocks.used)
        table_empty(&self->destinations);
    Slot *slot = table_claim(&self->destinations, address, (uint64_t)bank);
    Destination *to = slot ? slot->value : NULL;
    if (slot && !to && (to = slot->value = lib_calloc(1, sizeof *to)))
        *to = (Destination){address, bank, function, UNRECORDED};
    if (to) {
        self->has_symbols |= function.end != 0;
        to->function = function;
        to->callee = has_symbol(to) ? function.location : to->callee;
    }
    return to;
}

void tracker_free_block(CodeBlock *block)
{
    for (CodeBlock *next; block; block = next) {
        next = block->next_piece;
        lib_free(block);
    }
}

void tracker_close(FlowTracker *self)
{
    for (size_t i = 0; self->blocks.slots && i <= self->blocks.mask; i++) {
        const CodeBlock *block = self->blocks.slots[i].value;
        tracker_free_block(block ? block->next_piece : NULL);
    }
    cpu_close(&self->cpu);
    trie_close(&self->runs_by_node);
    table_empty(&self->destinations);
    table_empty(&self->blocks);
}

bool tracker_map_bank(FlowTracker *self, uint64_t start, uint64_t end, int64_t bank)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < self->bank_ranges; i++)
        if (self->banks[i].start < start || self->banks[i].end > end)
            self->banks[kept++] = self->banks[i];
    if (kept == MOST_BANK_RANGES)
        return false;
    memmove(self->banks + 1, self->banks, kept * sizeof *self->banks);
    self->banks[0] = (BankRange){start, end, bank};
    self->bank_ranges = kept + 1;
    return true;
}

bool tracker_keep(FlowTracker *self, CodeBlock *block)
{
    Slot *slot = table_claim(&self->blocks, block->key, (uint64_t)block->to->bank);
    CodeBlock *old = slot ? slot->value : block;
    if (slot)
        slot->value = block;
    if (old && (old->listed || old->next_piece))
        tracker_count_sites(self);
    if (old && old == self->pending)
        self->pending = slot ? block : NULL;
    tracker_free_block(old);
    return slot;
}

HOT void follow_ending(FlowTracker *self, const CodeBlock *block, int outcome, const Destination *to, int64_t sp)
{
    Cpu *cpu = &self->cpu;
    if (outcome == CALL) {
        uint64_t pc = block->address + block->instructions[block->ending].offset;
        cpu_call(cpu, to, sp + cpu->pushed, pc, block->next == NOWHERE ? self->link : block->next, !cpu->pushed);
    } else if (outcome == RETURN) {
        cpu_return(cpu, to, sp - block->stacked);
    } else if (outcome == JUMP || (outcome == NEXT && has_symbol(to))) {
        self->link = block->next;
        cpu_jump(cpu, to, sp);
    } else if (outcome == RESUME) {
        cpu_resume_at(cpu, to, sp);
    } else if (outcome == HALT) {
        cpu_halt(cpu, self->idle_location);
    } else if (outcome == SURPRISE) {
        cpu_land(cpu, to, sp);
    }
}

void tracker_finish_instruction(FlowTracker *self, int outcome, const Destination *to, int64_t sp)
{
    Cpu *cpu = &self->cpu;
    CodeBlock *block = self->pending;
    int64_t time = cpu->time;
    if (unlikely(outcome == TRAP) && cpu_is_running(cpu)) /* The trap's time is the interrupt's. */
        cpu->time = LESSER(time, cpu->stack->track->last);
    cpu_running(cpu);
    if (self->sites && outcome < STALL)
        tracker_count_hit(self, block);
    if (unlikely(outcome == TRAP))
        cpu_interrupt(cpu, cpu_free_handler(cpu, (int64_t)block->target), callee_of(to), self->last_sp);
    cpu->time = time;
    if (!keeps_frame(block, to->address))
        follow_ending(self, block, outcome, to, sp);
    self->pending = NULL;
    self->expected = to->address;
}

HOT bool is_inside(const CodeBlock *block, uint64_t address)
{
    return address - block->address < block->size;
}

static uint32_t instructions_before(const CodeBlock *block, uint64_t address)
{
    uint32_t count = 0;
    while (count < block->count && block->address + block->instructions[count].offset < address)
        count++;
    return count;
}

/* Returns whether `block` takes `ended` up where it was broken off, as by a write to its code. */
static bool restarts(const FlowTracker *self, const CodeBlock *ended, const CodeBlock *block)
{
    bool led_there = ended->flow == RETURN      ? block->address == stack_top(self->cpu.stack)->return_to || block == self->pending
                     : ended->target != NOWHERE ? block->address == ended->target
                     : ended->flow == CALL      ? is_entry(block->to)
                                                : ended->flow != NEXT;
    return block->address + block->whole_size < ended->address + ended->size || !led_there;
}

HOT void set_time(FlowTracker *self)
{
    if (self->counts_time)
        self->cpu.time = self->executed;
}

/* Counts blocks that ran to their end. A frame at no site is taken to be at no line, so it skips the
 * time of those instructions that have one. */
HOT void count_whole(FlowTracker *self, CodeBlock *const *block, CodeBlock *const *end)
{
    Stack *stack = self->cpu.stack;
    bool counts_runs = (self->sites || self->by_path) && likely(self->cpu.tree->running);
    int64_t executed = self->executed, with_lines = 0, sp = stack->sp == NO_SP ? 0 : stack->sp, peak = peak_sp(stack);
    for (uint64_t key = counts_runs ? run_key(self) : 0; block != end; block++) {
        CodeBlock *each = *block;
        if (counts_runs) {
            with_lines += each->with_lines;
            if (likely(each->counting == key))
                each->runs++;
            else
                key = tracker_list(self, each);
        }
        if (unlikely(sp - each->reach < peak)) {
            tracker_watch(self, each, each->count, sp, executed);
            peak = peak_sp(stack);
        }
        sp -= each->pushed;
        executed += each->count;
    }
    stack->track->site_since += self->counts_time ? with_lines : 0;
    stack->sp = stack->sp == NO_SP ? NO_SP : sp;
    self->executed = executed;
}

/* `sp` is from after the instructions, or NO_SP. */
HOT void count_run(FlowTracker *self, CodeBlock *block, uint32_t instructions, int64_t sp)
{
    if (unlikely(self->is_counted))
        self->is_counted = false;
    else if (likely(instructions == block->count))
        count_whole(self, &block, &block + 1);
    else
        tracker_count_part(self, block, instructions);
    if (sp != NO_SP)
        tracker_end_at(self, block, instructions, sp);
    if (unlikely(self->cpu.interrupts))
        self->handled_until = self->executed;
}

HOT void clear_site(FlowTracker *self)
{
    SiteState *top = top_site(self);
    if (top && top->number != NO_SITE)
        sites_move(self->cpu.tree, self->cpu.stack->track, top, self->cpu.stack->depth, NO_SITE, 0);
}

HOT void finish_block(FlowTracker *self, CodeBlock *block, int outcome, const Destination *to, int64_t sp)
{
    count_run(self, block, block->count, outcome == SURPRISE || block->next_piece ? NO_SP : sp);
    set_time(self);
    if (self->sites && (outcome == CALL || (outcome <= JUMP && is_entry(to)))) {
        cpu_running(&self->cpu);
        tracker_set_site(self, block, block->ending);
    }
    self->cpu.chain = self->counts_time && (outcome == CALL || outcome == JUMP) ? block->instructions[block->ending].chain : NO_CHAIN;
    if (unlikely(outcome == NEXT) && block->flow == NEXT && has_symbol(to))
        cpu_fall_into(&self->cpu, to);
    else
        follow_ending(self, block, outcome, to, sp);
    self->cpu.chain = NO_CHAIN;
    if (self->sites && outcome != CALL)
        clear_site(self);
}

HOT void keep_running(FlowTracker *self)
{
    set_time(self);
    cpu_running(&self->cpu);
    clear_site(self);
}

/* Other events may have come since the pending block began. */
static void resume_block(FlowTracker *self)
{
    if (!cpu_is_running(&self->cpu))
        keep_running(self);
    clear_site(self);
}

/* Returns the piece of a block that holds `address`, or else its last. */
HOT CodeBlock *piece_at(CodeBlock *block, uint64_t address)
{
    while (unlikely(block->next_piece) && !is_inside(block, address))
        block = block->next_piece;
    return block;
}

/* Counts the pieces of the pending block that come before `piece`, and enters the routines that they run into. */
HOT void run_pieces_before(FlowTracker *self, const CodeBlock *piece)
{
    for (CodeBlock *block = self->pending; unlikely(block != piece); block = block->next_piece)
        finish_block(self, block, NEXT, block->next_piece->to, self->last_sp);
}

NOINLINE int arrive(FlowTracker *self, CodeBlock *block, int64_t sp)
{
    CodeBlock *ended = self->pending ? piece_at(self->pending, NOWHERE) : NULL;
    if (unlikely(!ended)) {
    } else if (unlikely(block->address - self->pending->address < self->pending->whole_size) && restarts(self, ended, block)) {
        run_pieces_before(self, ended = piece_at(self->pending, block->address));
        count_run(self, ended, instructions_before(ended, block->address), sp);
    } else if (unlikely(keeps_frame(ended, block->address))) {
        run_pieces_before(self, ended);
        count_run(self, ended, ended->count, sp);
    } else {
        int outcome = outcome_of(self, ended, block->address, sp, false);
        int need = tracker_needs(self, outcome, block->to);
        if (unlikely(need))
            return need;
        run_pieces_before(self, ended);
        finish_block(self, ended, outcome, block->to, sp);
    }
    self->pending = block;
    if (unlikely(!ended || !self->cpu.active))
        keep_running(self);
    tracker_take_sp(self, sp);
    return NEEDS_NOTHING;
}

int tracker_arrive(FlowTracker *self, CodeBlock *block, int64_t sp)
{
    if (self->pending)
        resume_block(self);
    return arrive(self, block, sp);
}

/* Counts the blocks before `end`, which becomes the pending one. */
HOT void run_up_to(FlowTracker *self, Trail *trail, CodeBlock **end)
{
    count_whole(self, trail->pending, end);
    self->pending = *(trail->pending = end);
}

HOT void return_plainly(FlowTracker *self, Stack *stack)
{
    CallTree *tree = self->cpu.tree;
    Track *track = stack->track;
    track_end_slice(tree, track);
    if (track->state & SITED) {
        SiteState *state = &track->site_states[stack->depth];
        sites_close(tree->sites.entries, track, state);
        state[-1].number = state[-1].site = NO_SITE;
        state[-1].has_line = false;
    }
    track_pop_frame(tree, track);
    stack->depth--;
}

/* Opens a frame for a call, and keeps in `ended` what it has had to look up. */
HOT void call_plainly(FlowTracker *self, Stack *stack, CodeBlock *ended, const Destination *to, int64_t sp)
{
    Cpu *cpu = &self->cpu;
    CallTree *tree = cpu->tree;
    Track *track = stack->track;
    SiteState *caller = top_site(self);
    uint32_t chain = ended->instructions[ended->ending].chain;
    if (chain && ended->calls_from != path_key(self)) {
        ended->inlined_node = inlined_node(tree, track->top->node, chain);
        ended->calls_from = path_key(self);
    }
    uint32_t parent = chain ? ended->inlined_node : track->top->node;
    const Node *node = &tree->paths.nodes[ended->node < tree->paths.count ? ended->node : 0];
    uint32_t row = stack->depth;
    if (node->parent != parent || node->location != to->callee)
        ended->node = tree_find(tree, parent, to->callee);
    if (unlikely(!ended->node || track->top == track->limit || row == stack->allocated
                 || (self->sites && (ended->callee != to->callee || ended->owner != owner_key(self, caller))))) {
        if (self->sites)
            tracker_set_site(self, ended, ended->ending);
        cpu->chain = chain;
        open_frame(cpu, row, callee_of(to), sp, ended->next, !cpu->pushed, false);
        cpu->chain = NO_CHAIN;
        const SiteState *top = top_site(self);
        if (top && stack->depth > row && top->routine && top[-1].call && to->callee > TABLE_FULL) {
            ended->callee = to->callee;
            ended->call_entry = top[-1].call;
            ended->callee_entry = top->routine;
        }
        return;
    }
    track_end_slice(tree, track);
    track_push_node(tree, track, ended->node, to->callee, 0);
    track->top->chain = chain;
    if (self->sites) {
        uint32_t number = ended->instructions[ended->ending].site;
        sites_move(tree, track, caller, row, number, ended->instructions[ended->ending].entry);
        sites_open(tree->sites.entries, track, caller + 1, ended->call_entry, ended->callee_entry, true);
    }
    fill_frame(cpu, &stack->frames[stack->depth++], row, callee_of(to), sp, ended->next, !cpu->pushed, false);
}

/* Takes a call or a return that needs no repair, as most turns are. */
HOT bool take_plain_turn(FlowTracker *self, Trail *trail, const Turn *turn)
{
    Cpu *cpu = &self->cpu;
    Stack *stack = cpu->stack;
    CodeBlock *ended = turn->block[-1];
    const CodeBlock *block = *turn->block;
    const GuestFrame *top = stack_top(stack);
    int64_t sp = turn->sp + cpu->pushed;
    bool returns = ended->flow == RETURN;
    if (returns ? top->return_to != block->address || top->head + 1 != stack->depth || block->at_entry
                : ended->flow != CALL || (ended->target != block->address && ended->target != NOWHERE)
                      || ended->next == NOWHERE || top->sp <= sp || block->to->callee == UNRECORDED || cpu->interrupts)
        return false;
    if (block->address - ended->address <= ended->size)
        return false;
    run_up_to(self, trail, turn->block);
    tracker_end_at(self, ended, ended->count, turn->sp);
    track_charge(cpu->tree, stack->track, self->executed);
    if (returns)
        return_plainly(self, stack);
    else
        call_plainly(self, stack, ended, block->to, sp);
    tracker_take_sp(self, turn->sp);
    return true;
}

int tracker_replay(FlowTracker *self, Trail *trail)
{
    CodeBlock **last = LOAD_ACQUIRE(&trail->end) - 1;
    const Turn *turns_end = LOAD_ACQUIRE(&trail->turns_end);
    bool plain = self->counts_time && !self->cpu.sp_mask && self->cpu.tree->running;
    resume_block(self);
    for (Turn *turn = trail->next_turn; turn != turns_end && turn->block <= last; trail->next_turn = ++turn) {
        self->inner_sp = turn->inner_sp;
        if (likely(plain && take_plain_turn(self, trail, turn)))
            continue;
        run_up_to(self, trail, turn->block - 1);
        int need = arrive(self, *turn->block, turn->sp);
        if (need)
            return need;
        trail->pending++;
    }
    run_up_to(self, trail, last);
    return NEEDS_NOTHING;
}

int tracker_stop_needs(const FlowTracker *self, const Destination *to, int64_t sp)
{
    const CodeBlock *block = self->pending ? piece_at(self->pending, to->address) : NULL;
    if (!block || is_inside(block, to->address))
        return NEEDS_NOTHING;
    return tracker_needs(self, outcome_of(self, block, to->address, sp, false), to);
}

uint32_t tracker_stop(FlowTracker *self, const Destination *to, int64_t sp)
{
    const CodeBlock *whole = self->pending;
    if (!whole)
        return 0;
    uint64_t address = to ? to->address : NOWHERE;
    CodeBlock *block = piece_at(self->pending, address);
    bool inside = is_inside(block, address);
    resume_block(self);
    run_pieces_before(self, block);
    self->pending = NULL;
    if (inside || !to || keeps_frame(block, address))
        count_run(self, block, inside ? instructions_before(block, address) : block->count, sp);
    else
        finish_block(self, block, outcome_of(self, block, address, sp, false), to, sp);
    return inside ? (uint32_t)(whole->address + whole->whole_size - address) : 0;
}
