/* Works out a guest's events from the code that it runs, an instruction or a block at a time.
 *
 * What an instruction did shows only when the next one begins. Until then it is pending.
 */
#pragma once
#include "lib/cpu/cpu.h"

#define MOST_BANK_RANGES 256

/* These say where an instruction leads, as tracer/engine/flow.py's Flow does. The last two are only ever
 * outcomes: in a stall the instruction has not run, and a surprise was not its doing. */
enum { NEXT, JUMP, CALL, RETURN, RESUME, HALT, TRAP, STALL, SURPRISE };

/* These are what an outcome may need from the host before it can be followed. */
enum { NEEDS_NOTHING, NEEDS_CALLEE, NEEDS_IDLE, NEEDS_HANDLER };

/* These say how an instruction gives the stack pointer a value that is not known beforehand, as
 * tracer/engine/flow.py's SpWrite does. */
enum { SP_FIXED, SP_COMPUTED, SP_COPIED, SP_LOADED };

enum { READS, WRITES };

/* tracer/engine/flow.py's GuestInstruction explains the first fields. */
typedef struct {
    uint32_t offset, site, chain, line;
    int32_t pushes, writer;
    uint32_t begins, ends;
    uint32_t entry;
    int64_t pushed_before;            /* The block's earlier instructions push this much. */
    uint64_t accesses[2], counted[2]; /* These are of READS and WRITES: all so far, and those that a counter has. */
} GuestInstruction;

/* Instructions that run one after another. tracer/engine/flow.py's Decoded explains the first fields.
 *
 * Where an emulator's block runs into a routine's entry, it is cut into pieces. The first stands for all. */
typedef struct CodeBlock {
    uint64_t address, next, falls_to, loops_to;
    uint32_t whole_size, whole_count; /* These include the later pieces. */
    uint32_t count, with_lines; /* It has this many instructions, and this many have a source line. */
    uint64_t counting;          /* It is the `run_key` of the latest `runs` while the block is listed, and otherwise 0. */
    int64_t runs;               /* These are not in the site entries yet. */
    int64_t reach, pushed;      /* It lowers the stack pointer by at most this before `first_write`, and by this in all. */
    uint32_t first_write;       /* This is the first instruction that has a `writer`, or else `count`. */
    uint32_t serial;
    int64_t earlier_runs;       /* This many of `runs` were in other nodes than that of `counting`. */
    uint64_t calls_from;        /* In the node of this `path_key`, its call is made from `inlined_node`. */
    uint32_t inlined_node;
    uint64_t owner;             /* `runs` and the instructions' entries are for this `owner_key`. */
    uint64_t target, key;
    const Destination *to;
    int32_t flow, stacked;
    uint32_t size, opcode, ending;
    uint32_t node;                                 /* Its call probably goes to this node. */
    uint32_t callee, call_entry, callee_entry;     /* It has called this location for `owner`, unless it is 0. */
    bool conditional, listed, has_span;
    bool by_path;  /* It has inlined code or lines, whose time is kept for each node. */
    bool at_entry; /* It begins a routine. */
    uint8_t watch; /* The host's reasons to look at the guest as this block begins, one a bit. */
    struct CodeBlock *next_piece, *next_listed;
    GuestInstruction instructions[];
} CodeBlock;

#define TRAIL_SIZE 16384

typedef struct {
    CodeBlock **block; /* In the trail. */
    int64_t sp, inner_sp;
} Turn;

/* The blocks that have begun to run. One thread may add to it while another follows it. A turn is a
 * block that was reached by a change of frame, or follows one that has a `writer`, with the stack pointer then. */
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
    uint64_t expected;     /* With nothing pending, the last event has left the guest here. */
    uint64_t link;         /* The last jump that changed a frame, or might have, was followed by this address. */
    int64_t last_sp;       /* It is from before the pending instruction. */
    int64_t executed;      /* This counts the instructions of all blocks so far. */
    int64_t handled_until; /* This was `executed` when a handler was last seen to run. */
    int64_t inner_sp;      /* The pending block was seen to go this low between two of its writers, or it is NO_SP. */
    bool sites;
    bool by_path;       /* Some block has been, while `executed` was the time. */
    bool counts_memory;
    bool is_counted; /* Only the ending of the pending block is still to be followed. */
    uint32_t memory_counters[2], block_serial;
    Trie runs_by_node;  /* See counting.c. */
    bool has_symbols; /* Some destination has had one. */
    bool counts_time; /* `executed` is the time. */
    uint32_t idle_location, bank_ranges;
    CodeBlock *listed; /* These have `runs` that are not in the sites yet. */
    Table destinations, blocks;
    BankRange banks[MOST_BANK_RANGES]; /* The newest is first. */
} FlowTracker;

/* A stack pointer of `sp_bits` wraps, unless that is 0. The tracker must be all zeros before. */
INTERNAL void tracker_open(FlowTracker *, CallTree *, int sp_bits);
/* Remembers what the symbols say of an address, which may free earlier ones if `may_forget`. Returns NULL
 * without memory. */
INTERNAL Destination *tracker_learn(FlowTracker *, uint64_t address, int64_t bank, Routine function, bool may_forget);
INTERNAL void tracker_close(FlowTracker *);
/* Returns false if there are too many ranges. */
INTERNAL bool tracker_map_bank(FlowTracker *, uint64_t start, uint64_t end, int64_t bank);
INTERNAL void tracker_free_block(CodeBlock *);
/* Takes over a block, and frees any that it replaces. Without memory it frees the block, and returns false. */
INTERNAL bool tracker_keep(FlowTracker *, CodeBlock *);

INTERNAL void tracker_finish_instruction(FlowTracker *, int outcome, const Destination *, int64_t sp);
/* Begins a block. If the host must provide something first, it only returns that need. */
INTERNAL int tracker_arrive(FlowTracker *, CodeBlock *, int64_t sp);
/* Replays a trail to its end, or up to a block that has a need, which it returns. */
INTERNAL int tracker_replay(FlowTracker *, Trail *);
/* Ends the pending block at a destination, once `tracker_stop_needs` returns no need. Returns the bytes that did not run.
 * With no destination the whole block has run, and the caller reports where it has led. */
INTERNAL uint32_t tracker_stop(FlowTracker *, const Destination *, int64_t sp);
INTERNAL int tracker_stop_needs(const FlowTracker *, const Destination *, int64_t sp);

HOT int64_t tracker_bank(const FlowTracker *self, uint64_t address)
{
    for (uint32_t i = 0; i < self->bank_ranges; i++)
        if (self->banks[i].start <= address && address < self->banks[i].end)
            return self->banks[i].bank;
    return NO_BANK;
}

HOT bool keeps_frame(const CodeBlock *block, uint64_t address)
{
    return (address == block->falls_to) | (address == block->loops_to);
}

HOT bool is_after_first_byte(const CodeBlock *block, uint64_t address)
{
    return address == block->address + 1 && block->size > 1 && address != block->target;
}

HOT bool has_popped(const FlowTracker *self, int64_t sp, int64_t bytes)
{
    return !((sp - self->last_sp - bytes) & (self->cpu.sp_mask ? self->cpu.sp_mask : -1));
}

HOT int outcome_of(const FlowTracker *self, const CodeBlock *block, uint64_t address, int64_t sp, bool stepping)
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

HOT int tracker_needs(const FlowTracker *self, int outcome, const Destination *to)
{
    if ((outcome == CALL || outcome == TRAP) && unlikely(to->callee == UNRECORDED))
        return NEEDS_CALLEE;
    if (outcome == TRAP && !cpu_free_handler(&self->cpu, (int64_t)self->pending->target))
        return NEEDS_HANDLER;
    return outcome == HALT && !self->cpu.idle ? NEEDS_IDLE : NEEDS_NOTHING;
}
