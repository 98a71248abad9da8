/* Works out a guest's events from the code that it runs, an instruction or a block at a time.
 * The twin of twin/guest/follower.py, which explains the fields and the rules.
 */
#pragma once
#include "core/guest/cpu.h"

#define MOST_BANK_RANGES 256

/* Flow, of flow.py. The last two are only ever outcomes. */
enum { NEXT, JUMP, CALL, RETURN, RESUME, HALT, TRAP, STALL, SURPRISE };

/* What an outcome needs that only Python can make. */
enum { NEEDS_NOTHING, NEEDS_CALLEE, NEEDS_IDLE, NEEDS_HANDLER };

/* Decoded, of flow.py. */
typedef struct CodeBlock {
    uint64_t address, next, falls_to, loops_to;
    uint32_t size, opcode;
    uint32_t count, with_lines; /* Of its instructions. */
    uint64_t counting;          /* `owner` while it is listed, and else 0. */
    int64_t runs;               /* Those that are not in the entries yet. */
    uint64_t owner;             /* The `owner_key` that `runs` and the instructions' entries are for. */
    uint64_t target, key;
    const GuestPlace *place;
    int32_t flow, stacked;
    uint32_t ending;
    uint32_t node;                                 /* A guess at where its call will go in the tree. */
    uint32_t callee, call_entry, callee_entry;     /* A location that it has called for `owner`, or 0. */
    bool conditional, listed;
    uint8_t watch; /* The host's reasons to look at the guest as this block begins, one a bit. */
    struct CodeBlock *next_listed;
    struct {
        uint32_t offset, site, entry;
    } instructions[];
} CodeBlock;

#define TRAIL_SIZE 16384

typedef struct {
    CodeBlock **block; /* In the trail. */
    int64_t sp;
} Turn;

/* The blocks that have begun to run. One thread may add to it while another follows it. A turn is a
 * block that was not reached quietly, with the stack pointer then. */
typedef struct {
    CodeBlock **end, **pending;
    Turn *turns_end, *next_turn;
    CodeBlock *blocks[TRAIL_SIZE];
    Turn turns[TRAIL_SIZE];
} Trail;

typedef struct {
    uint64_t start, end;
    int64_t bank;
} BankRange;

typedef struct {
    Cpu cpu;
    CodeBlock *pending;
    uint64_t expected;
    int64_t last_sp, executed, handled_until;
    bool sites, counts_time;
    uint32_t idle_location, bank_ranges;
    CodeBlock *listed; /* Those whose `runs` are not in the sites yet. */
    Table places, blocks;
    BankRange banks[MOST_BANK_RANGES]; /* The newest first. */
} Follower;

void follower_close(Follower *);
/* False if there are too many ranges. */
bool follower_map_bank(Follower *, uint64_t start, uint64_t end, int64_t bank);
/* Takes over a block, and frees any that it replaces. False, and frees it, if there is no memory. */
bool follower_keep(Follower *, CodeBlock *);

void follower_finish_instruction(Follower *, int outcome, const GuestPlace *, int64_t sp);
/* A block begins, unless that has a need, which it gives. */
int follower_arrive(Follower *, CodeBlock *, int64_t sp);
/* Follows it to its end, or up to a block that has a need, which it gives. */
int follower_follow(Follower *, Trail *);
/* Ends the pending block at `place`, which `follower_stop_needs` nothing for. Gives the bytes left. */
uint32_t follower_stop(Follower *, const GuestPlace *, int64_t sp);
int follower_stop_needs(const Follower *, const GuestPlace *, int64_t sp);

HOT int64_t follower_bank(const Follower *self, uint64_t address)
{
    for (uint32_t i = 0; i < self->bank_ranges; i++)
        if (self->banks[i].start <= address && address < self->banks[i].end)
            return self->banks[i].bank;
    return NO_BANK;
}

HOT bool is_quiet(const CodeBlock *block, uint64_t address)
{
    return (address == block->falls_to) | (address == block->loops_to);
}

HOT bool is_after_first_byte(const CodeBlock *block, uint64_t address)
{
    return address == block->address + 1 && block->size > 1 && address != block->target;
}

HOT bool has_popped(const Follower *self, int64_t sp, int64_t bytes)
{
    return !((sp - self->last_sp - bytes) & (self->cpu.sp_mask ? self->cpu.sp_mask : -1));
}

HOT int outcome_of(const Follower *self, const CodeBlock *block, uint64_t address, int64_t sp, bool stepping)
{
    int flow = block->flow;
    if (flow == HALT && (address == block->next || address == block->address))
        return HALT;
    if (address == block->next && (flow == NEXT || block->conditional || (flow == TRAP && !block->stacked)))
        return NEXT;
    if (flow >= JUMP && flow <= RESUME && (block->target == NOWHERE || block->target == address))
        return flow;
    if (!stepping)
        return SURPRISE;
    if (address == block->address)
        return STALL;
    int64_t pushed = flow == CALL ? (int64_t)self->cpu.pushed : block->stacked;
    bool as_pushed = pushed && has_popped(self, sp, -pushed);
    return flow == JUMP || (flow == CALL && as_pushed) || (flow == TRAP && (as_pushed || !pushed)) ? flow : SURPRISE;
}

HOT int follower_needs(const Follower *self, int outcome, const GuestPlace *place)
{
    if ((outcome == CALL || outcome == TRAP) && unlikely(place->callee == UNRECORDED))
        return NEEDS_CALLEE;
    if (outcome == TRAP && !cpu_free_handler(&self->cpu, (int64_t)self->pending->target))
        return NEEDS_HANDLER;
    return outcome == HALT && !self->cpu.idle ? NEEDS_IDLE : NEEDS_NOTHING;
}
