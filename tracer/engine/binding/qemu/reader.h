/* What the reader of QEMU's rings knows of the guest's code, and of the paths that it has taken. */
#pragma once
#include "binding/guest/guest.h"
#include "qemu/plugin_c/shared.h"

/* A block that QEMU has translated. */
typedef struct {
    uint64_t address, falls_to, loops_to;
    CodeBlock *block, *last_piece;
    int64_t pushed, before_anchor;
    uint8_t writer; /* This is of its last instruction that has one. */
    bool writes_before_anchor, writes_after_anchor, has_anchor, anchor_pops;
    bool is_handler, has_run;
    bool hides_low, is_noticed; /* Its stack pointer may go lower than anything shows, and a notice has that. */
    bool is_jumped_to;          /* A shortcut takes it to be no routine's entry. */
} Known;

/* These are the bits of a place's `flags`, as in tracer/qemu/threads.py. */
enum {
    UNSURE = 1,     /* The stack pointer is to be sought in the words to come. */
    ANCHORED = 2,   /* The last block has shown its anchor. */
    GUESSED = 4,    /* It was sought in vain, and is presumed until the next anchor. */
    ADRIFT = 8,     /* It has been presumed ever since this stack was first seen. */
    RELOADED = 16,  /* It may have gone over to another stack while it was presumed. */
    COUNTED = 32,   /* The last block has been counted, but its ending has not been followed. */
    EXPLAINED = 64, /* Python has seen to how the next block was reached. */
};

/* Where a thread stands in its ring. */
typedef struct {
    unsigned last, flags;
    long long sp; /* It is from after the last block. */
} Place;

typedef struct NodeShortcuts NodeShortcuts;

typedef struct {
    NodeShortcuts *by_node;
    uint32_t nodes;
    size_t slots;
    uint64_t epoch;
    uint64_t uncounted; /* This many words were taken since the runs were counted. */
} Shortcuts;

/* A search for an anchor, which goes on from `at` if it is asked for again. */
typedef struct {
    const Ring *ring;
    uint32_t order, last;
    uint64_t from, at, return_to;
    int64_t pushed;  /* The blocks before `last` push this much. */
    int64_t at_call; /* Those before the outermost open call push this much. */
    uint32_t depth;  /* This many calls have been made since `from`, and have not returned. */
    bool is_rough, callee_writes; /* The stack pointer has been set outside those calls, or inside them. */
} Look;

struct RingReader {
    Shared *shared;
    Look look;
    Shortcuts shortcuts;
    uint32_t elsewhere; /* Unless this is 0, no calls are followed, and code with no symbol has this location. */
    uint32_t count;
    Known known[]; /* These are by the number of the translation. The first and the last stand for no block. */
};

/* The innermost frame as it was before a step, from which the step's effect shows. */
typedef struct {
    const Stack *stack;
    GuestFrame top;
    uint32_t depth, node;
} Before;

HOT Before before_step(const FlowTracker *tracker)
{
    const Stack *stack = tracker->cpu.stack;
    return (Before){stack, *stack_top(stack), stack->depth, stack->track->top->node};
}

/* Returns whether a block's own ending may lead to an address. */
HOT bool leads_to(const CodeBlock *ended, uint64_t address)
{
    if (ended->flow >= JUMP && ended->flow <= RETURN && (ended->target == address || ended->target == NOWHERE))
        return true;
    return address == ended->next && (ended->flow == NEXT || ended->flow >= HALT || ended->conditional);
}

/* A Cortex-M's handler ends by a plain return, or by a jump through a register. */
HOT bool may_end_handler(const Cpu *cpu, const CodeBlock *ended)
{
    return (ended->flow == RETURN || (ended->flow == JUMP && ended->target == NOWHERE)) && !stack_top(cpu->stack)->head;
}

HOT bool is_diverted(const Known *last, const Known *next)
{
    const CodeBlock *ended = last->last_piece;
    if (unlikely(!ended))
        return true;
    if (unlikely(next->is_handler))
        return ended->target != next->address && (ended->next != next->address || ended->flow != NEXT);
    return !leads_to(ended, next->address) && (ended->flow == RESUME || next->address - last->address >= last->block->whole_size);
}

/* QEMU breaks a block off for a write to its code, or an access to a device, and runs the rest anew. */
HOT bool is_restart(const Known *last, const Known *next)
{
    return last->block && next->address - last->address - 1 < last->block->whole_size - 1 && next->address != last->last_piece->target;
}

/* Where the reader is in a ring, and what it has found there. */
typedef struct {
    const Ring *ring;
    uint64_t at, end;
    bool is_last;    /* No more words will come. */
    uint32_t number; /* This is of the block or the mark at which it has stopped. */
    int64_t sp;      /* This is the stack pointer that was sought, or NO_SP if there is no telling. */
} Cursor;

/* These are in stack_pointer.c. */

/* Seeks the stack pointer before the next block. Returns false if it must first have more words, or the block
 * of the cursor's number. */
bool look_ahead(RingReader *, Cursor *, const Place *, bool exactly);
void take_what_was_found(FlowTracker *, Place *, Known *last, int64_t sp, bool is_rough);
void take_anchor(FlowTracker *, Place *, const Known *last, uint32_t word);
/* Returns whether the last block has set the stack pointer to another stack, with calls open on its own. */
bool has_left_stack(const Stack *, const Known *last, int64_t sp);
