/* Takes the steps that shortcuts.c has remembered.
 *
 * A step that keeps the frame only adds to a count. Most calls end again before anything else happens, so a
 * call is only noted, and its frame is opened if the walk stops inside it.
 */
#include "binding/qemu/shortcuts.h"

#define MOST_NOTED 128
#define FRAME_REACH 512 /* A routine pops its return address from within this of its caller's stack pointer. */

/* A call whose frame is not open. */
typedef struct {
    Change *change;
    uint64_t ticks, return_to;
    int64_t sp;
} Noted;

typedef struct {
    const uint32_t *word, *end;
    uint32_t stops; /* A word with one of these bits ends the walk. */
    uint64_t last;  /* This is the word of the block that is running, */
    int64_t room;   /* and it has begun this far above the stack's peak. */
    uint64_t ticks; /* The open frame is yet to be charged with these. */
} Walk;

static void charge(FlowTracker *tracker, uint64_t ticks)
{
    CallTree *tree = tracker->cpu.tree;
    Track *track = tracker->cpu.stack->track;
    track_work_until(tree, track, track->last + (uint32_t)ticks);
    if (tracker->sites) {
        tree->sites.entries[top_site(tracker)->lineless].lineless_time += ticks >> LINELESS;
        track->site_since = track->elapsed;
    }
}

/* The timeline has the call already. */
static void open_noted(FlowTracker *tracker, const Noted *call)
{
    Cpu *cpu = &tracker->cpu;
    Stack *stack = cpu->stack;
    Track *track = stack->track;
    const Change *change = call->change;
    uint32_t row = stack->depth;
    bool called = track->called;
    track_push_node(cpu->tree, track, change->node, change->callee.location, 0);
    track->called = called;
    track->top->chain = change->chain;
    if (tracker->sites) {
        SiteState *caller = &track->site_states[row];
        sites_move(cpu->tree, track, caller, row, change->site, change->site_entry);
        sites_open(cpu->tree->sites.entries, track, caller + 1, change->call_entry, change->callee_entry, true);
    }
    if (change->flow == CALL)
        fill_frame(cpu, &stack->frames[row], row, change->callee, call->sp, change->return_to, !cpu->pushed, false);
    else
        stack_tail_call(stack, row, change->callee, &stack->frames[row]);
    stack->depth++;
}

/* Opens the frames of the calls after `outer` up to `top`, and charges all that has run. */
static void open_all(FlowTracker *tracker, const Noted *outer, const Noted *top, uint64_t ticks)
{
    uint64_t charged = 0;
    for (const Noted *call = outer + 1; call <= top; charged = call++->ticks) {
        charge(tracker, call->ticks - charged);
        open_noted(tracker, call);
    }
    charge(tracker, ticks - charged);
}

static void close_open_call(FlowTracker *tracker)
{
    CallTree *tree = tracker->cpu.tree;
    Stack *stack = tracker->cpu.stack;
    for (uint32_t head = stack_top(stack)->head; stack->depth > head; stack->depth--) {
        if (tracker->sites)
            sites_close(tree->sites.entries, stack->track, top_site(tracker));
        track_pop_frame(tree, stack->track);
    }
    if (tracker->sites)
        sites_move(tree, stack->track, top_site(tracker), stack->depth, NO_SITE, 0);
}

HOT void end_noted(const Noted *call, Walk *walk)
{
    Change *change = call->change;
    uint64_t spent = walk->ticks - call->ticks;
    int64_t length = (uint32_t)spent;
    change->calls++;
    change->time += length;
    if (spent & change->claimed) {
        change->lineless_time += spent >> LINELESS;
        walk->ticks -= spent & change->claimed;
    }
    if (unlikely(length < change->min_time))
        change->min_time = length;
    if (unlikely(length > change->max_time))
        change->max_time = length;
}

/* Has the first note stand for the open frame. Returns the last note that the stacks have room for. */
HOT const Noted *note_open_frame(const Stack *stack, Noted *outer)
{
    const GuestFrame *top = stack_top(stack);
    *outer = (Noted){NULL, 0, top->return_to, top->sp};
    return outer + LESSER(LESSER(stack->track->limit - stack->track->top, stack->allocated - stack->depth), MOST_NOTED);
}

HOT void move_on(Walk *walk, Shortcut *step)
{
    step->runs++;
    walk->ticks += step->ticks;
    walk->room -= step->pushed;
    walk->last = *walk->word++;
}

/* Takes the steps that keep the frame. Returns the next, which changes it, or NULL if there is no shortcut for that. */
HOT Shortcut *walk_in_frame(Shortcuts *self, NodeShortcuts *table, Walk *walk)
{
    while (walk->word != walk->end) {
        uint32_t next = *walk->word;
        if (next & 3) {
            if (unlikely(next & walk->stops))
                break;
            walk->word++;
            continue;
        }
        uint64_t words = walk->last << 32 | next;
        Shortcut *step = own_slot(table, words);
        if (unlikely(step->words != words && !(step = shortcuts_seek(self, table, words))) || unlikely(walk->room < step->reach))
            break;
        if (step->change)
            return step;
        move_on(walk, step);
    }
    return NULL;
}

/* Returns whether a tail call is the first that its call makes. Longer chains have rules of their own. */
HOT bool is_first_tail(const Stack *stack, const Noted *top)
{
    return top->change ? top->change->flow == CALL : stack_top(stack)->head + 1 == stack->depth && !stack_top(stack)->circled;
}

HOT const uint32_t *walk_on(RingReader *reader, FlowTracker *tracker, const uint32_t *first, const uint32_t *end, Place *place, bool logs)
{
    Cpu *cpu = &tracker->cpu;
    Stack *stack = cpu->stack;
    Track *track = stack->track;
    uint32_t node = track->top->node;
    const int64_t peak = stack->sp == NO_SP ? -ALWAYS : peak_sp(stack);
    const uint32_t stops = place->flags & GUESSED ? 3 : 2; /* An anchor is needed only to end a guess. */
    Walk walk = {first, end, stops, place->last << 2, place->sp + reader->known[place->last].pushed - peak};
    Noted outer[MOST_NOTED + 1], *top = outer;
    const Noted *limit = note_open_frame(stack, outer);
    for (Shortcut *step; (step = walk_in_frame(&reader->shortcuts, &reader->shortcuts.by_node[node], &walk));) {
        Change *change = step->change;
        int64_t sp = peak + walk.room - step->pushed;
        bool returns = change->flow == RETURN;
        if (returns) {
            if (unlikely(change->has_writer)) {
                uint32_t anchor = walk.word == first ? 0 : walk.word[-1];
                if ((anchor & 3) != ANCHOR_WORD || (uint32_t)top->sp - anchor + 32 >= FRAME_REACH || top->sp == NO_SP)
                    break;
                sp = top->sp + change->stacked;
            }
            if (unlikely(top->return_to != change->address || top->sp != sp - change->stacked))
                break;
        } else if (unlikely(top == limit)
                   || (likely(change->flow == CALL) ? top->sp <= sp + cpu->pushed
                                                    : top->sp < sp + cpu->pushed || top->return_to == change->address || !is_first_tail(stack, top))) {
            break;
        }
        move_on(&walk, step);
        walk.room = sp - peak;
        if (logs) {
            track_log_node(cpu->tree, track, node, track->last + (uint32_t)walk.ticks);
            track->called = !returns;
        }
        node = change->node;
        if (!returns) {
            top[1] = change->flow == CALL ? (Noted){change, walk.ticks, change->return_to, sp + cpu->pushed}
                                          : (Noted){change, walk.ticks, top->return_to, top->sp};
            if (likely((++top)->change->is_light))
                continue;
        } else {
            if (unlikely(top != outer && top->change->flow == JUMP))
                end_noted(top--, &walk);
            if (likely(top != outer)) {
                end_noted(top--, &walk);
                continue;
            }
        }
        open_all(tracker, outer, top, walk.ticks);
        if (returns)
            close_open_call(tracker);
        walk.ticks = 0;
        limit = note_open_frame(stack, top = outer);
        node = track->top->node; /* Past the tree's depth, a node has many callers. */
    }
    open_all(tracker, outer, top, walk.ticks);
    track->latest[OWN_EVENT] = cpu->time = tracker->executed = track->last;
    stack->sp = stack->sp == NO_SP ? NO_SP : peak + walk.room;
    place->last = (unsigned)(walk.last >> 2);
    place->sp = peak + walk.room - reader->known[place->last].pushed;
    while (walk.word != first && walk.word[-1] & 3) /* The running block's anchor may be needed after all. */
        walk.word--;
    return walk.word;
}

uint64_t shortcuts_walk(RingReader *reader, FlowTracker *tracker, const uint32_t *words, uint64_t at, uint64_t end, Place *place)
{
    Shortcuts *self = &reader->shortcuts;
    Cpu *cpu = &tracker->cpu;
    CallTree *tree = cpu->tree;
    Track *track = cpu->stack->track;
    if (self->epoch != tree->epoch || !cpu_is_running(cpu) || (track->state & ~(SITED | EXPLICIT_TIME))
        || !shortcuts_cover(self, tree) || !self->by_node[track->top->node].used || track->last > tracker->executed)
        return at;
    const SiteState *state = top_site(tracker);
    if (tracker->sites && !(state && state->routine && state->number == NO_SITE))
        return at;
    track_work_until(tree, track, tracker->executed);
    if (tracker->sites)
        sites_charge(tree->sites.entries, track, state);
    const uint32_t *first = words + at % RING_WORDS, *last = first + (end - at);
    const uint32_t *stop = tree->log.capacity ? walk_on(reader, tracker, first, last, place, true) : walk_on(reader, tracker, first, last, place, false);
    if ((self->uncounted += stop - first) > INT32_MAX)
        rings_count_runs(reader, tracker);
    return at + (stop - first);
}
