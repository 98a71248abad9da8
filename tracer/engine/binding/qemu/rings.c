/* Follows the words that QEMU's plugin writes to a ring.
 *
 * It stops wherever the guest's own code has not led to the next block, and tracer/qemu says what that
 * means. Between two calls, all that it knows of a thread is in a `Place`, which Python keeps.
 */
#include "binding/qemu/shortcuts.h"

#ifdef __linux__
#include <malloc.h>
#include <pthread.h>
#endif

#define STRETCH (1 << 15) /* The writer gets its room back after at most this many words. */

/* These are the reasons to stop, as in tracer/qemu/follower.py. */
enum { DRAINED, NEW_BLOCK, DIVERTED, MARKED, SWITCHED, FAILURE, GOES_ON };

static bool know_of(GuestEvents *self, uint32_t number)
{
    uint32_t old = self->reader ? self->reader->count : 0, count = 2 * number + 1024;
    RingReader *reader = number + 1 < old ? self->reader : lib_realloc(self->reader, sizeof *reader + count * sizeof(Known));
    if (!reader)
        return PyErr_NoMemory();
    if (!old)
        memset(reader, 0, sizeof *reader);
    if (number + 1 >= old) {
        memset(reader->known + old, 0, (count - old) * sizeof(Known));
        reader->count = count;
    }
    self->reader = reader;
    return true;
}

static bool has_rings(const GuestEvents *self)
{
    if (self->state != UNSET && self->reader && self->reader->shared)
        return true;
    return PyErr_Format(TraceError, "this CPU follows no rings");
}

/* Returns NULL, with an exception set, for a number that no translation has had. */
static Known *known_block(const GuestEvents *self, size_t number)
{
    if (PyErr_Occurred() || !has_rings(self))
        return NULL;
    return number < self->reader->count ? &self->reader->known[number] : (Known *)PyErr_Format(PyExc_IndexError, "there is no such block");
}

/* Takes the reader's lock and returns the memory's size, or gives the lock up once the memory is closed. */
PyObject *hold_rings(PyObject *module, PyObject *address)
{
    Shared *shared = PyLong_AsVoidPtr(address);
    if (!shared)
        return NULL;
#ifdef __linux__
    pthread_mutexattr_t kind;
    if (shared->closed)
        return PyLong_FromLong(pthread_mutex_unlock((pthread_mutex_t *)shared->reader_lock));
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init((pthread_mutex_t *)shared->reader_lock, &kind);
    pthread_mutex_lock((pthread_mutex_t *)shared->reader_lock);
#endif
#ifdef __GLIBC__ /* Each flush frees megabytes of timeline, and to get those pages anew would take a fifth of the time. */
    mallopt(M_MMAP_THRESHOLD, 1 << 25);
    mallopt(M_TRIM_THRESHOLD, 1 << 28);
#endif
    return PyLong_FromSize_t(sizeof *shared);
}

/* The caller keeps `memory` alive. */
PyObject *guest_open_rings(GuestEvents *self, PyObject *memory)
{
    Py_buffer view;
    if (PyObject_GetBuffer(memory, &view, PyBUF_WRITABLE) < 0)
        return NULL;
    Shared *shared = (size_t)view.len == sizeof *shared ? view.buf : NULL;
    PyBuffer_Release(&view);
    if (!shared || self->state != FOLLOWING)
        return PyErr_Format(TraceError, "rings need a CPU that is set up, and the plugin's memory");
    FlowTracker *tracker = &self->tracker;
    if (!know_of(self, 0) || (shared->counts_memory && !guest_count_memory(self)))
        return NULL;
    self->reader->shared = shared;
    self->reader->known[0] = (Known){NOWHERE, NOWHERE, NOWHERE};
    tracker->counts_time = true;
    tracker->counts_memory = shared->counts_memory;
    Py_RETURN_NONE;
}

PyObject *guest_learn_block(GuestEvents *self, PyObject *args)
{
    unsigned number, size, anchor;
    unsigned long long address;
    uint64_t bank;
    if (!PyArg_ParseTuple(args, "IKO&II", &number, &address, address_or_none, &bank, &size, &anchor) || !has_rings(self)
        || !know_of(self, number))
        return NULL;
    CodeBlock *block = guest_decode(self, address, bank == NOWHERE ? NO_BANK : (int64_t)bank, size);
    if (!block)
        return NULL;
    block->key = number; /* Another translation of its address may still run, so it must replace none. */
    if (!tracker_keep(&self->tracker, block))
        return PyErr_NoMemory();
    Known known = {block->address, block->falls_to, block->loops_to, block};
    uint32_t index = 0;
    for (CodeBlock *piece = block; piece; piece = piece->next_piece) {
        known.last_piece = piece;
        for (const GuestInstruction *each = piece->instructions; each < piece->instructions + piece->count; each++) {
            if (index++ == anchor) {
                known.has_anchor = true;
                known.anchor_pops = each->pushes < 0;
                known.before_anchor = known.pushed;
                known.writes_before_anchor = known.writer;
            }
            known.pushed += each->pushes;
            known.hides_low |= known.writer == SP_COMPUTED && each->writer && piece->flow == RETURN;
            known.writer = each->writer ? (uint8_t)each->writer : known.writer;
            known.writes_after_anchor |= known.has_anchor && each->writer;
        }
    }
    self->reader->known[number] = known;
    Py_RETURN_NONE;
}

PyObject *guest_mark_handler(GuestEvents *self, PyObject *number)
{
    Known *known = known_block(self, PyLong_AsSize_t(number));
    if (known && !known->is_handler && known->has_run)
        shortcuts_forget(self->reader, &self->tracker);
    if (known)
        known->is_handler = true;
    return none_if(known);
}

static void count_access(CodeBlock *piece, uint32_t word)
{
    uint32_t index = word >> 3;
    for (; piece && index >= piece->count; piece = piece->next_piece)
        index -= piece->count;
    if (piece)
        piece->instructions[index].accesses[word & 4 ? WRITES : READS]++;
}

/* Has the next block count for the routine that holds it, directly under the thread. */
static void arrive_flat(FlowTracker *tracker, const Known *last, const Known *next, uint32_t elsewhere)
{
    Cpu *cpu = &tracker->cpu;
    const Destination *to = next->block->to;
    const CodeBlock *ended = last->last_piece;
    Routine routine = to->function.end ? to->function : (Routine){0, 0, elsewhere};
    tracker_stop(tracker, is_restart(last, next) && !leads_to(ended, to->address) ? to : NULL, NO_SP);
    cpu->time = tracker->executed;
    bool stays = cpu_running(cpu)->depth == 2 && stack_top(cpu->stack)->routine.location == routine.location;
    bool is_call = has_symbol(to) && ended && leads_to(ended, to->address) && (ended->flow == CALL || (ended->flow == JUMP && !stays));
    if (is_call || !stays) {
        open_frame(cpu, 1, routine, 0, NOWHERE, true, !is_call);
        cpu->stack->track->top->start = NEVER; /* Its end will not be seen. */
    }
}

/* Counts the last block, and follows its ending. */
static bool arrive_at(GuestEvents *self, const Known *last, const Known *next, const Place *place)
{
    FlowTracker *tracker = &self->tracker;
    tracker->pending = place->flags & COUNTED ? last->last_piece : last->block;
    tracker->is_counted = place->flags & COUNTED && last->block;
    if (self->reader->elsewhere) {
        arrive_flat(tracker, last, next, self->reader->elsewhere);
        return true;
    }
    for (int need; (need = tracker_arrive(tracker, next->block, place->sp));) {
        if (need == NEEDS_CALLEE && next->is_jumped_to)
            shortcuts_forget(self->reader, tracker);
        if (!guest_provide(self, need, next->block->to))
            return false;
    }
    return true;
}

/* Returns whether it takes Python to say how the guest has come to the next block. */
static bool needs_explaining(const GuestEvents *self, const Known *last, const Known *next, unsigned flags)
{
    const Cpu *cpu = &self->tracker.cpu;
    if (flags & EXPLAINED || self->reader->elsewhere)
        return false;
    if (flags & COUNTED || is_diverted(last, next))
        return true;
    if (self->reader->shared->family == ARM)
        return cpu->interrupts && may_end_handler(cpu, last->last_piece);
    return cpu->interrupts && last->last_piece->flow == RETURN && stack_top(cpu->stack)->return_to != next->address;
}

/* A handler may use any stack, and a Cortex-M changes its task only in one. */
static bool may_switch(const GuestEvents *self)
{
    const Shared *shared = self->reader->shared;
    return !self->reader->elsewhere && !self->tracker.cpu.interrupts && !(shared->is_system && shared->family == ARM);
}

static int take_block(GuestEvents *self, Cursor *cursor, Place *place, uint32_t number)
{
    RingReader *reader = self->reader;
    FlowTracker *tracker = &self->tracker;
    Known *last = reader->known + place->last, *next = reader->known + LESSER(number, reader->count - 1);
    cursor->number = number;
    if (!next->block)
        return NEW_BLOCK;
    bool is_plain = place->flags < COUNTED, keeps = is_plain && (next->address == last->falls_to || next->address == last->loops_to);
    bool diverted = !keeps && needs_explaining(self, last, next, place->flags);
    if (!keeps && is_restart(last, next))
        is_plain = false, place->flags |= UNSURE;
    if (diverted || (place->flags & UNSURE && !reader->elsewhere)) {
        const GuestFrame *top = stack_top(tracker->cpu.stack);
        bool restores = is_plain && last->writer == SP_COPIED && last->last_piece->flow == RETURN && top->return_to == next->address
                        && !(place->flags & GUESSED) && top->sp != OWN_STACK;
        if (!look_ahead(reader, cursor, place, diverted || restores))
            return cursor->number ? NEW_BLOCK : DRAINED;
        if (diverted)
            return DIVERTED;
        if (restores && cursor->sp == NO_SP) /* A routine returns with the stack pointer of its call. */
            take_what_was_found(tracker, place, last, top->sp + last->last_piece->stacked, false);
        else
            take_what_was_found(tracker, place, last, cursor->sp, reader->look.is_rough);
    }
    if (last->writer && place->flags < COUNTED && may_switch(self) && has_left_stack(tracker->cpu.stack, last, place->sp)) {
        cursor->sp = place->sp;
        place->sp = tracker->cpu.stack->sp - last->pushed;
        return SWITCHED;
    }
    if (last->hides_low && !last->is_noticed) {
        cpu_count(&tracker->cpu, STACK_UNSEEN, 1);
        last->is_noticed = true;
    }
    Before before = before_step(tracker);
    if (!arrive_at(self, last, next, place))
        return FAILURE;
    Stack *stack = tracker->cpu.stack;
    if (stack != tracker->cpu.stacks && !stack->is_handler && stack->sp > stack->home && stack->base == stack->home)
        stack->base = stack->home = stack->sp; /* A task begins by popping what was laid out for it. */
    bool is_sure = !(place->flags & GUESSED) || (last->block && last->block->target != NOWHERE);
    if (is_plain && last->block && (keeps || (is_sure && leads_to(last->block, next->address))))
        shortcuts_remember(reader, tracker, &before, place->last, number, place->sp);
    next->has_run = true;
    *place = (Place){number, (place->flags & (GUESSED | ADRIFT | RELOADED)) | (next->writer ? UNSURE : 0), place->sp - next->pushed};
    return GOES_ON;
}

static int take_word(GuestEvents *self, Cursor *cursor, Place *place)
{
    uint32_t word = cursor->ring->words[cursor->at % RING_WORDS];
    const Known *last = self->reader->known + place->last;
    int reason = GOES_ON;
    if ((word & 3) == BLOCK_WORD) {
        if ((reason = take_block(self, cursor, place, word >> 2)) != GOES_ON)
            return reason;
    } else if ((word & 3) == ACCESS_WORD) {
        count_access(last->block, word);
    } else if ((word & 3) == MARK_WORD) {
        cursor->number = word >> 2;
        reason = self->reader->shared->is_system && !self->tracker.cpu.interrupts ? GOES_ON : MARKED;
    } else if (!(place->flags & ANCHORED) && last->has_anchor) {
        take_anchor(&self->tracker, place, last, word);
    }
    cursor->at++;
    return reason;
}

/* Returns the reason to stop. */
static int follow(GuestEvents *self, Ring *ring, Cursor *cursor, Place *place)
{
    int reason = GOES_ON;
    while (reason == GOES_ON && cursor->at < cursor->end) {
        uint64_t start = cursor->at, end = LESSER(cursor->end, (start | (STRETCH - 1)) + 1);
        if (!(place->flags & (UNSURE | ANCHORED | COUNTED | EXPLAINED))
            && (cursor->at = shortcuts_walk(self->reader, &self->tracker, ring->words, start, end, place)) != start)
            place->flags |= self->reader->known[place->last].writer ? UNSURE : 0;
        if (cursor->at < end)
            reason = take_word(self, cursor, place);
        if (!(cursor->at % STRETCH))
            STORE_RELEASE(&ring->tail, cursor->at);
    }
    STORE_RELEASE(&ring->tail, cursor->at);
    return reason == GOES_ON ? DRAINED : reason;
}

PyObject *guest_follow_ring(GuestEvents *self, PyObject *args)
{
    unsigned index;
    unsigned long long end;
    int is_last;
    Place place;
    if (!PyArg_ParseTuple(args, "IKp(IIL)", &index, &end, &is_last, &place.last, &place.flags, &place.sp)
        || !known_block(self, place.last))
        return NULL;
    if (index >= Py_ARRAY_LENGTH(self->reader->shared->rings))
        return PyErr_Format(PyExc_IndexError, "there is no such ring");
    Ring *ring = &self->reader->shared->rings[index];
    uint64_t head = LOAD_ACQUIRE(&ring->head);
    Cursor cursor = {ring, ring->tail, LESSER(end, head), is_last, 0, NO_SP};
    int reason = follow(self, ring, &cursor, &place);
    self->tracker.pending = NULL;
    if (reason == FAILURE)
        return NULL;
    return Py_BuildValue("i(IIL)IN", reason, place.last, place.flags, place.sp, cursor.number,
                         cursor.sp == NO_SP ? Py_NewRef(Py_None) : PyLong_FromLongLong(cursor.sp));
}

/* From now on no calls are followed. Code with no symbol counts for the location that is given. */
PyObject *guest_flatten(GuestEvents *self, PyObject *location)
{
    uint32_t elsewhere = (uint32_t)PyLong_AsUnsignedLong(location);
    if (!known_block(self, 0))
        return NULL;
    if (elsewhere >= self->tracker.cpu.tree->names.count)
        return PyErr_Format(PyExc_IndexError, "there is no such location");
    self->reader->elsewhere = elsewhere;
    Py_RETURN_NONE;
}

PyObject *guest_count_block(GuestEvents *self, PyObject *number)
{
    const Known *known = known_block(self, PyLong_AsSize_t(number));
    if (!known)
        return NULL;
    self->tracker.pending = known->block;
    tracker_stop(&self->tracker, NULL, NO_SP);
    Py_RETURN_NONE;
}

PyObject *guest_block_ending(GuestEvents *self, PyObject *args)
{
    unsigned number;
    unsigned long long address;
    if (!PyArg_ParseTuple(args, "IK", &number, &address) || !known_block(self, number))
        return NULL;
    const CodeBlock *ended = self->reader->known[number].last_piece;
    return Py_BuildValue("iNN", ended ? ended->flow : NEXT, PyBool_FromLong(ended && leads_to(ended, address)),
                         PyBool_FromLong(ended && may_end_handler(&self->tracker.cpu, ended)));
}
