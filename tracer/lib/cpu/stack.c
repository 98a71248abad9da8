#include "lib/cpu/stack.h"

#define FIRST_GUEST_FRAMES 8
#define NEAR_FRAMES 16 /* This many frames with one stack pointer are searched. */

typedef struct {
    uint64_t serial;
    uint32_t row;
    uint32_t home; /* The routine was first reached from this location. */
} Link;

Stack *stack_new(Track *track, Routine outermost)
{
    Stack *self = lib_calloc(1, sizeof *self);
    if (!self || !stack_grow(self)) {
        lib_free(self);
        return NULL;
    }
    self->track = track;
    self->frames[self->depth++] = (GuestFrame){.routine = outermost, .sp = NO_SP, .bottom = NO_SP, .return_to = NOWHERE};
    return self;
}

void stack_free(Stack *self)
{
    table_empty(&self->links);
    lib_free(self->frames);
    lib_free(self);
}

bool stack_grow(Stack *self)
{
    uint32_t more = GREATER(2 * self->allocated, FIRST_GUEST_FRAMES);
    GuestFrame *frames = more > self->allocated ? lib_realloc(self->frames, more * sizeof *frames) : NULL;
    if (!frames)
        return false;
    self->frames = frames;
    self->allocated = more;
    return true;
}

void stack_move(Stack *self, int64_t moved)
{
    self->sp += moved;
    self->base += moved;
    self->home += moved;
    for (GuestFrame *frame = self->frames + 1; frame < self->frames + self->depth; frame++) {
        frame->sp += frame->sp == OWN_STACK ? 0 : moved;
        frame->bottom = GREATER(frame[-1].bottom, frame->sp);
    }
}

static bool popped(const GuestFrame *frame, int64_t sp)
{
    return frame->sp != NO_SP && (frame->sp < sp || (frame->sp == sp && !frame->linked));
}

uint32_t stack_search_live_depth(const Stack *self, int64_t sp, uint64_t address)
{
    const GuestFrame *frames = self->frames;
    uint32_t depth = self->depth;
    while (depth > 1 && popped(&frames[depth - 1], sp))
        depth = GREATER(frames[depth - 1].head, 1);
    if (address == NOWHERE || (depth == self->depth && frames[depth - 1].sp != sp))
        return depth;
    /* A routine may pull its return address and run on, as one with inline arguments does. */
    /* A routine that has used the stack is not at its call's `sp` in mid-run. After a longjmp out of a
     * recursion, the code at `address` is therefore its caller's. */
    const GuestFrame *top = &frames[depth - 1];
    if (depth < self->depth && top->head && top->sp == sp && frames[depth].sp < sp && !top->adopted
        && holds(&frames[top->head - 1].routine, address) && address != top->routine.start)
        return top->head;
    for (uint32_t row = depth - 1; row < self->depth; row++)
        if (holds(&frames[row].routine, address))
            return row + 1;
    /* With a link register, `sp` cannot tell a leaf from the caller that it has jumped back to. */
    for (uint32_t row = depth - 1; row && row + NEAR_FRAMES >= depth && frames[row].sp == sp; row--)
        if (frames[row].head == row && holds(&frames[row - 1].routine, address)
            && address != frames[row - 1].routine.start)
            return row;
    return depth;
}

uint32_t stack_without_repeat(const Stack *self, uint32_t depth, int64_t sp, uint64_t return_to)
{
    const GuestFrame *frames = self->frames;
    uint32_t row = frames[depth - 1].head;
    for (int searched = 0; searched < NEAR_FRAMES; searched++, row = frames[row - 1].head) {
        if (!row || frames[row].sp != sp)
            return depth;
        if (frames[row].return_to == return_to)
            return row;
    }
    return frames[depth - 1].head;
}

uint32_t stack_returning_call(const Stack *self, int64_t sp, uint64_t target)
{
    const GuestFrame *top = stack_top(self);
    uint32_t same_sp = 0;
    for (uint32_t row = top->head; row; row = self->frames[row - 1].head) {
        const GuestFrame *frame = &self->frames[row];
        if (frame->return_to == target && (frame->sp == sp || row == top->head))
            return row;
        if (frame->sp > sp)
            break;
        if (frame->sp == sp && !same_sp && !frame->adopted) {
            if (!frame->linked)
                return row;
            same_sp = row;
        }
    }
    return top->adopted || holds(&top->routine, target) ? 0 : same_sp;
}

int64_t stack_chain_row(const Stack *self, uint32_t depth, uint32_t location)
{
    uint32_t head = self->frames[depth - 1].head;
    const Link *link = table_get(&self->links, location, head);
    if (link && link->row < depth && self->frames[link->row].routine.location == location)
        return link->row;
    return self->frames[head].routine.location == location ? (int64_t)head : -1;
}

uint32_t stack_tail_call(Stack *self, uint32_t depth, Routine routine, GuestFrame *out)
{
    int64_t row = stack_chain_row(self, depth, routine.location);
    if (row >= 0) {
        *out = self->frames[row];
        out->circled = true;
        return (uint32_t)row;
    }
    *out = self->frames[depth - 1];
    uint32_t home = out->routine.location;
    out->routine = routine;
    Slot *slot = table_claim(&self->links, routine.location, out->head);
    Link *link = slot ? slot->value : NULL;
    if (out->circled && link && link->serial == out->serial && link->home != home) {
        depth = out->head + 1;
        home = self->frames[out->head].routine.location;
    }
    if (slot && !link)
        link = slot->value = lib_calloc(1, sizeof *link);
    if (link)
        *link = (Link){out->serial, depth, home};
    return depth;
}

int64_t stack_calls_from(const Stack *self, uint32_t row)
{
    int64_t calls = 0;
    for (; row < self->depth; row++)
        calls += self->frames[row].head == row && !self->frames[row].adopted;
    return calls;
}
