/* A guest's open frames, and the rules that tell from its stack pointer which have ended. */
#pragma once
#include "lib/hooks.h"

/* These stand for an address, a stack pointer and a bank that are not known. */
#define NOWHERE UINT64_MAX
#define NO_SP INT64_MIN
#define NO_BANK INT64_MIN
/* This is the `sp` of a call that may run on any stack, so no stack pointer ends it or those around it. */
#define OWN_STACK (((int64_t)1 << 61) - 1)

typedef struct {
    uint64_t start, end; /* Its code lies between these. Without symbols, both are 0. */
    uint32_t location;
} Routine;

/* An address that the guest has gone to. */
typedef struct {
    uint64_t address;
    int64_t bank;
    Routine function; /* The symbols put this routine around the address. */
    uint32_t callee;  /* A call of the address runs this location. Away from a symbol it is UNRECORDED until then. */
} Destination;

typedef struct {
    Routine routine;
    int64_t sp;         /* It is from before the call, with wraps undone, or NO_SP outside all calls. */
    int64_t bottom;     /* This is the highest `sp` of this call and of those around it. */
    uint64_t return_to;
    uint64_t serial;    /* It tells this call from earlier ones in the same row. */
    uint32_t head;      /* This is the row of its call. A frame that a jump opened shares all but `routine` with that. */
    bool linked;        /* The call pushed nothing, so the routine may run with its caller's `sp`. */
    bool adopted;       /* The guest was found in the routine with this `sp`, and no call was seen. */
    bool circled;       /* The tail jumps from its call have come full circle. */
} GuestFrame;

/* A task, or one run of an interrupt's handler. Its first frame is for the code outside all calls. */
typedef struct Stack {
    GuestFrame *frames;
    uint32_t depth, allocated;
    Track *track;
    int64_t sp;   /* This is where watching.h takes the stack pointer to be, or NO_SP before the first instruction. */
    int64_t base; /* The bytes in use are counted from here. */
    int64_t home; /* This is the `base` of its own stack, to which it may come back from another. */
    int64_t code; /* A handler serves the interrupts of this code. */
    bool is_handler, in_use;
    bool switched;      /* The task changed while this handler ran. */
    bool own_stack;     /* This handler was seen far from the stack that it interrupted. */
    Table links;        /* It tells where each routine last stood in a chain of tail jumps. */
    struct Stack *over; /* While another core is followed, this handler has interrupted it. */
    struct Stack *next; /* The CPU's stacks form a list, oldest first. */
} Stack;

INTERNAL Stack *stack_new(Track *, Routine outermost);
INTERNAL void stack_free(Stack *);
INTERNAL bool stack_grow(Stack *);
/* The stack turns out to lie higher than was presumed, by `moved`. */
INTERNAL void stack_move(Stack *, int64_t moved);

/* Returns how many frames are still open when code at `address` runs with `sp`. */
INTERNAL uint32_t stack_search_live_depth(const Stack *, int64_t sp, uint64_t address);
/* Returns how many of `depth` frames stay open under a call that pushes nothing. No routine recurses
 * without using the stack, so a call that is open already was a jump. */
INTERNAL uint32_t stack_without_repeat(const Stack *, uint32_t depth, int64_t sp, uint64_t return_to);
/* Returns the row of the call that a return to `target` ends, or 0 if the return is a jump. */
INTERNAL uint32_t stack_returning_call(const Stack *, int64_t sp, uint64_t target);
/* Returns the row of `location` among the call that `depth` frames end in and its tail frames, or -1. */
INTERNAL int64_t stack_chain_row(const Stack *, uint32_t depth, uint32_t location);
/* Returns the row for a jump to a routine from the innermost of `depth` frames, and fills in its frame.
 *
 * Tail frames nest, so that a routine's total holds what it jumps to. A jump back into the chain calls
 * that routine anew, in its old row. From then on, a routine that is reached by a second path stays
 * directly under the call. Otherwise a threaded interpreter would have a node for every order of its handlers. */
INTERNAL uint32_t stack_tail_call(Stack *, uint32_t depth, Routine, GuestFrame *out);
/* Returns how many calls have their frames in this row or later. */
INTERNAL int64_t stack_calls_from(const Stack *, uint32_t row);

/* Keeps 62 bits of a stack pointer, which is more than any CPU has and leaves room for sums. */
HOT int64_t stack_pointer(uint64_t bits)
{
    return (int64_t)(bits << 2) / 4;
}

HOT bool holds(const Routine *routine, uint64_t address)
{
    return routine->start <= address && address < routine->end;
}

HOT bool has_symbol(const Destination *to)
{
    return to->function.start == to->address && to->address < to->function.end;
}

/* What has been called is a routine, even if no symbol says so. */
HOT bool is_entry(const Destination *to)
{
    return has_symbol(to) || (to->callee != UNRECORDED && !to->function.end);
}

HOT Routine callee_of(const Destination *to)
{
    return (Routine){to->function.start, to->function.end, to->callee};
}

HOT GuestFrame *stack_top(const Stack *self)
{
    return &self->frames[self->depth - 1];
}

/* Puts a stack pointer that wraps at `mask` below the frames, among them or above them. */
HOT int64_t stack_unwrap(const Stack *self, int64_t sp, int64_t mask)
{
    const GuestFrame *top = stack_top(self);
    if (!mask || top->sp == NO_SP)
        return sp;
    int64_t below = (top->sp - sp) & mask, deeper = top->sp - below, higher = deeper + mask + 1;
    return below && higher - top->bottom < LESSER(below, (mask + 1) / 4) ? higher : deeper;
}

HOT uint32_t stack_live_depth(const Stack *self, int64_t sp, uint64_t address)
{
    return likely(stack_top(self)->sp > sp) ? self->depth : stack_search_live_depth(self, sp, address);
}
