/* Follows the words that QEMU's plugin writes to a ring, and works out the stack pointer as it goes.
 *
 * It stops wherever the guest's own code has not led to the next block, and tracer/qemu says what that
 * means. Between two calls, all that it knows of a thread is in a `Place`, which Python keeps.
 */
#include "binding/guest/guest.h"
#include "qemu/plugin_c/shared.h"

#ifdef __linux__
#include <pthread.h>
#endif

#define FARTHEST_LOOK 65536 /* This many words are searched for an anchor. */

/* These are the reasons to stop, as in tracer/qemu/follower.py. */
enum { DRAINED, NEW_BLOCK, DIVERTED, SIGRETURN, FAILURE };

/* These are the bits of a place's `flags`. */
enum {
    UNSURE = 1,   /* An instruction has set the stack pointer since the last anchor. */
    ANCHORED = 2, /* The last block has shown its anchor. */
    COUNTED = 4,  /* The last block has been counted, but its ending has not been followed. */
    EXPLAINED = 8 /* Python has seen to how the next block was reached. */
};

typedef struct {
    uint64_t address, falls_to, loops_to;
    CodeBlock *block, *last_piece;
    int64_t pushed, before_anchor;
    bool writes, writes_before_anchor, writes_after_anchor, has_anchor;
    bool is_handler;
} Known;

typedef struct {
    unsigned last, flags;
    long long sp; /* It is from after the last block. */
} Place;

struct RingReader {
    Shared *shared;
    uint32_t count;
    Trail trail;
    Known known[]; /* These are by the number of the translation. The first and the last stand for no block. */
};

static bool know_of(GuestEvents *self, uint32_t number)
{
    uint32_t old = self->reader ? self->reader->count : 0, count = 2 * number + 1024;
    RingReader *reader = number + 1 < old ? self->reader : lib_realloc(self->reader, sizeof *reader + count * sizeof(Known));
    if (!reader)
        return PyErr_NoMemory();
    if (!old)
        reader->shared = NULL;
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
    tracker->counts_time = tracker->infers_sp = true;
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
                known.before_anchor = known.pushed;
                known.writes_before_anchor = known.writes;
            }
            known.pushed += each->pushes;
            known.writes |= each->writer != SP_FIXED;
            known.writes_after_anchor |= known.has_anchor && each->writer;
        }
    }
    self->reader->known[number] = known;
    Py_RETURN_NONE;
}

PyObject *guest_mark_handler(GuestEvents *self, PyObject *number)
{
    Known *known = known_block(self, PyLong_AsSize_t(number));
    if (known)
        known->is_handler = true;
    return none_if(known);
}

/* Returns whether a block's own ending may lead to an address. */
HOT bool leads_to(const CodeBlock *ended, uint64_t address)
{
    if (ended->flow >= JUMP && ended->flow <= RETURN && (ended->target == address || ended->target == NOWHERE))
        return true;
    return address == ended->next && (ended->flow == NEXT || ended->flow >= HALT || ended->conditional);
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
    return last->block && next->address - last->address - 1 < last->block->whole_size - 1 && next->address != last->loops_to;
}

/* A Cortex-M's handler ends by a plain return, or by a jump through a register. */
HOT bool may_end_handler(const Cpu *cpu, const CodeBlock *ended)
{
    return (ended->flow == RETURN || (ended->flow == JUMP && ended->target == NOWHERE)) && !stack_top(cpu->stack)->head;
}

/* An anchor has only the low bits, so the stack pointer is taken to be the nearest that has them. */
HOT int64_t nearest(int64_t sp, uint32_t word)
{
    return sp + (int32_t)((word & ~3u) - (uint32_t)sp);
}

/* Works out the stack pointer before the block at `from`, by the next anchor. Leaves NO_SP if there is
 * no telling. Returns false if it must first have more words, or the block of `*number`. */
static bool look_ahead(const RingReader *self, const Ring *ring, uint64_t from, uint64_t end, bool is_last, int64_t *sp,
                       uint32_t *number)
{
    const Known *last = NULL;
    int64_t near = *sp, pushed = 0;
    *sp = NO_SP;
    *number = 0;
    for (uint64_t at = from; at < from + FARTHEST_LOOK; at++) {
        if (at == end)
            return is_last;
        uint32_t word = ring->words[at % RING_WORDS];
        if ((word & 3) == SIGRETURN_WORD)
            break;
        if ((word & 3) == ANCHOR_WORD && last && last->has_anchor) {
            if (!last->writes_before_anchor)
                *sp = nearest(near, word) + last->before_anchor + pushed;
            break;
        }
        if ((word & 3) != BLOCK_WORD)
            continue;
        if (word >> 2 >= self->count || !self->known[word >> 2].block)
            return *number = word >> 2, false;
        const Known *next = &self->known[word >> 2];
        if (last && (last->writes || is_diverted(last, next) || (last->pushed && is_restart(last, next))))
            break;
        pushed += last ? last->pushed : 0;
        last = next;
    }
    return true;
}

static void restart_trail(Trail *trail, CodeBlock *pending)
{
    trail->blocks[0] = pending;
    trail->pending = trail->blocks;
    trail->end = trail->blocks + 1;
    trail->turns_end = trail->next_turn = trail->turns;
}

static bool replay(GuestEvents *self)
{
    Trail *trail = &self->reader->trail;
    for (int need; trail->pending + 1 < trail->end && (need = tracker_replay(&self->tracker, trail));)
        if (!guest_provide(self, need, trail->pending[1]->to))
            return false;
    restart_trail(trail, self->tracker.pending);
    return true;
}

/* Takes a block by itself, after Python has had its say. */
static bool arrive_alone(GuestEvents *self, const Known *last, const Known *next, bool counted, int64_t sp)
{
    FlowTracker *tracker = &self->tracker;
    tracker->pending = counted ? last->last_piece : last->block;
    tracker->is_counted = counted && last->block;
    for (int need; (need = tracker_arrive(tracker, next->block, sp));)
        if (!guest_provide(self, need, next->block->to))
            return false;
    restart_trail(&self->reader->trail, next->block);
    return true;
}

static void count_access(CodeBlock *piece, uint32_t word)
{
    uint32_t index = word >> 3;
    for (; piece && index >= piece->count; piece = piece->next_piece)
        index -= piece->count;
    if (piece)
        piece->instructions[index].accesses[word & 4 ? WRITES : READS]++;
}

/* Returns the reason to stop. For a diversion, `*found_sp` is the stack pointer after it, or NO_SP. */
static int follow(GuestEvents *self, Ring *ring, uint64_t end, bool is_last, Place *place, uint32_t *number, int64_t *found_sp)
{
    RingReader *reader = self->reader;
    Trail *trail = &reader->trail;
    const Known *known = reader->known, *last = known + place->last;
    const Cpu *cpu = &self->tracker.cpu;
    const uint32_t count = reader->count;
    const bool at_once = self->tracker.counts_memory || cpu->interrupts;
    CodeBlock **added = trail->end;
    uint64_t at = ring->tail;
    int64_t sp = place->sp;
    unsigned flags = place->flags;
    int reason = DRAINED;
#define REPLAY() (trail->end = added, added = trail->blocks + 1, replay(self))
    for (; at < end; at++) {
        uint32_t word = ring->words[at % RING_WORDS];
        if (word & 3) {
            if (likely((word & 3) == ANCHOR_WORD)) {
                if (!(flags & ANCHORED) && last->has_anchor) {
                    sp = nearest(sp, word) + last->before_anchor - last->pushed;
                    flags = (flags & ~UNSURE) | ANCHORED | last->writes_after_anchor;
                }
            } else if ((word & 3) == ACCESS_WORD) {
                count_access(last->block, word);
            } else {
                at++, reason = SIGRETURN;
                break;
            }
            continue;
        }
        const Known *next = known + LESSER(word >> 2, count - 1);
        if (unlikely(!next->block)) {
            *number = word >> 2, reason = NEW_BLOCK;
            break;
        }
        if (likely(((next->address == last->falls_to) | (next->address == last->loops_to)) && flags < COUNTED)) {
            *added++ = next->block;
        } else {
            bool diverted = !(flags & EXPLAINED) && (flags & COUNTED || is_diverted(last, next));
            if (unlikely(cpu->interrupts) && !(flags & EXPLAINED) && !diverted)
                diverted = reader->shared->family == ARM && may_end_handler(cpu, last->last_piece);
            if (unlikely(is_restart(last, next)))
                flags |= UNSURE;
            if (unlikely(diverted || (flags & UNSURE))) {
                *found_sp = sp;
                if (!look_ahead(reader, ring, at, end, is_last, found_sp, number)) {
                    reason = *number ? NEW_BLOCK : DRAINED;
                    break;
                }
                if (diverted) {
                    *number = word >> 2, reason = DIVERTED;
                    break;
                }
                sp = *found_sp == NO_SP ? sp : *found_sp;
                flags &= ~UNSURE;
            }
            if (unlikely(flags >= COUNTED)) {
                if (!arrive_alone(self, last, next, flags & COUNTED, sp))
                    return FAILURE;
            } else {
                *trail->turns_end++ = (Turn){added, sp, NO_SP};
                *added++ = next->block;
                if (unlikely(at_once) && !REPLAY())
                    return FAILURE;
            }
        }
        last = next;
        sp -= next->pushed;
        flags = (flags & UNSURE) | next->writes;
        if (unlikely(added == trail->blocks + 2048)) { /* So short a trail stays in the cache. */
            STORE_RELEASE(&ring->tail, at);
            if (!REPLAY())
                return FAILURE;
        }
    }
    STORE_RELEASE(&ring->tail, at);
    *place = (Place){(unsigned)(last - known), flags, sp};
    return REPLAY() ? reason : FAILURE;
#undef REPLAY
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
    uint32_t number = 0;
    int64_t sp = NO_SP;
    restart_trail(&self->reader->trail, self->tracker.pending = self->reader->known[place.last].block);
    int reason = follow(self, ring, LESSER(end, head), is_last, &place, &number, &sp);
    if (reason == FAILURE)
        return NULL;
    return Py_BuildValue("i(IIL)IN", reason, place.last, place.flags, place.sp, number,
                         sp == NO_SP ? Py_NewRef(Py_None) : PyLong_FromLongLong(sp));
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
