/* Works out the guest's stack pointer, which QEMU 7.2 lets no plugin read.
 *
 * Most instructions change it by an amount that is known. After any other, it is sought by the next anchor.
 */
#include "binding/qemu/reader.h"

#define FARTHEST_LOOK 65536 /* This many words are searched for an anchor. */
#define STACK_SLACK 256     /* A stack pointer that is set to within this of a stack is on that. */
#define LARGEST_FRAME (1 << 24)

/* An anchor has only the low bits, so the stack pointer is taken to be the nearest that has them. */
HOT int64_t nearest(int64_t sp, uint32_t word)
{
    return sp + (int32_t)((word & ~3u) - (uint32_t)sp);
}

/* Returns whether a block takes up a stack as it has been, as a longjmp does. */
static bool goes_back(const Known *last)
{
    return last->writer && last->last_piece->target == NOWHERE && (last->last_piece->flow == JUMP || last->last_piece->flow == RETURN);
}

/* Returns false if the stack pointer is lost in this block. A callee leaves it as it has found it. */
static bool look_past(Look *look, const Known *last, const Known *next, bool roughly)
{
    const CodeBlock *ended = last->last_piece;
    int flow = next->address == ended->next ? NEXT : look->depth == 1 && next->address == look->return_to ? RETURN : ended->flow;
    if (last->writer && (!roughly || last->writer == SP_LOADED || (goes_back(last) && flow == JUMP)))
        return false;
    *(look->depth ? &look->callee_writes : &look->is_rough) |= last->writer != SP_FIXED;
    look->pushed += last->pushed;
    if (flow == CALL && !look->depth++) {
        look->at_call = look->pushed - ended->instructions[ended->ending].pushes;
        look->return_to = ended->next;
    }
    if (flow == RETURN && look->depth && !--look->depth && look->callee_writes) {
        look->pushed = look->at_call - ended->stacked;
        look->callee_writes = false;
    }
    return true;
}

/* If an instruction sets the stack pointer before the anchor, that is mostly as its routine returns. The anchor
 * then lies in the same frame. That is a rough answer, but enough to tell where a longjmp has landed. */
bool look_ahead(RingReader *self, Cursor *cursor, const Place *place, bool exactly)
{
    bool roughly = !exactly && goes_back(&self->known[place->last]);
    Look *look = &self->look;
    const Ring *ring = cursor->ring;
    if (look->ring != ring || look->order != ring->order || look->from != cursor->at)
        *look = (Look){ring, ring->order, 0, cursor->at, cursor->at};
    cursor->sp = NO_SP;
    for (; look->at < look->from + FARTHEST_LOOK; look->at++) {
        if (look->at >= cursor->end)
            return cursor->number = 0, cursor->is_last;
        const Known *last = &self->known[look->last];
        uint32_t word = ring->words[look->at % RING_WORDS];
        if ((word & 3) == MARK_WORD && !self->shared->is_system)
            break;
        bool is_anchor = (word & 3) == ANCHOR_WORD && last->has_anchor;
        if (is_anchor && look->depth == 1 && !look->is_rough && goes_back(last) && !last->writes_after_anchor && last->writer != SP_LOADED
            && (last->last_piece->flow == RETURN || last->anchor_pops)) {
            /* The callee ends, and leaves the stack pointer as it was at the call. */
            cursor->sp = nearest(place->sp, word) + last->before_anchor - last->pushed - last->last_piece->stacked + look->at_call;
            break;
        }
        if (is_anchor && !(roughly && look->depth && (look->callee_writes || last->writes_before_anchor))) {
            look->is_rough |= last->writes_before_anchor;
            if (roughly || !look->is_rough)
                cursor->sp = nearest(place->sp, word) + (look->is_rough ? 0 : last->before_anchor + look->pushed);
            break;
        }
        if ((word & 3) != BLOCK_WORD)
            continue;
        if (word >> 2 >= self->count || !self->known[word >> 2].block)
            return cursor->number = word >> 2, false;
        const Known *next = &self->known[word >> 2];
        if (last->block && (is_diverted(last, next) || (last->pushed && is_restart(last, next)) || !look_past(look, last, next, roughly)))
            break;
        look->last = word >> 2;
    }
    return true;
}

/* The true stack pointer is found to lie `moved` above the one that has been presumed. */
static void end_guess(FlowTracker *tracker, Place *place, int64_t moved, bool by_writer)
{
    Stack *stack = tracker->cpu.stack;
    if (stack->sp != NO_SP && place->flags & ADRIFT)
        stack_move(stack, moved);
    else if (stack->sp != NO_SP && place->flags & GUESSED && !by_writer)
        tracker_take_sp_slow(tracker, stack->sp + moved, place->flags & RELOADED ? SP_LOADED : SP_COMPUTED);
    place->sp += moved;
    place->flags &= ~(UNSURE | GUESSED | ADRIFT | RELOADED);
}

static void go_on_guessing(FlowTracker *tracker, Place *place, Known *last)
{
    bool is_new = tracker->cpu.stack->sp == NO_SP;
    place->flags = (place->flags & ~UNSURE) | GUESSED | (is_new ? ADRIFT : 0) | (last->writer == SP_LOADED ? RELOADED : 0);
    last->hides_low |= (last->writer == SP_COMPUTED || (last->writer == SP_COPIED && !goes_back(last))) && !(place->flags & (ADRIFT | COUNTED));
}

void take_anchor(FlowTracker *tracker, Place *place, const Known *last, uint32_t word)
{
    end_guess(tracker, place, nearest(place->sp, word) + last->before_anchor - last->pushed - place->sp, last->writes_before_anchor);
    place->flags |= ANCHORED | (last->writes_after_anchor ? UNSURE : 0);
}

void take_what_was_found(FlowTracker *tracker, Place *place, Known *last, int64_t sp, bool is_rough)
{
    if (sp != NO_SP)
        end_guess(tracker, place, sp - place->sp, last->writer);
    if (sp == NO_SP || is_rough)
        go_on_guessing(tracker, place, last);
}

bool has_left_stack(const Stack *stack, const Known *last, int64_t sp)
{
    if (stack->sp == NO_SP || (stack->home - stack->track->stack_bytes - STACK_SLACK <= sp && sp <= stack->home + STACK_SLACK))
        return false;
    int64_t lowered = stack->sp - last->pushed - sp;
    bool is_set = last->writer == SP_LOADED || (last->writer == SP_COPIED && goes_back(last));
    return (sp > stack->base + STACK_SLACK || lowered > (is_set ? STACK_SLACK : LARGEST_FRAME)) && stack_calls_from(stack, 1);
}
