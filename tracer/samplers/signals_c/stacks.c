/* All that depends on CPython's insides, for 3.11 to 3.14. */
#define Py_BUILD_CORE_MODULE
#include "stacks.h"

#if STACKS_SUPPORTED
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif

enum { MOST_WALKED = 1 << 18, MOST_ENTRIES = 1 << 13, CODE_PROBES = 8 };

#define CODE_HEAD offsetof(PyCodeObject, co_code_adaptive)
#define FRAME_HEAD offsetof(_PyInterpreterFrame, localsplus)

typedef struct {
    const char *code, *instruction;
    const void *globals;
    bool of_generator;
} HostFrame;

struct Scratch {
    HostFrame frames[MOST_DEPTH];
    struct iovec pieces[MOST_DEPTH];
    char codes[MOST_DEPTH * CODE_HEAD];
    Py_hash_t name_hashes[MOST_DEPTH];
    uint64_t words[2 * MOST_DEPTH];
};

size_t scratch_size(void)
{
    return sizeof(struct Scratch);
}

/* The GIL and the threads. */

static const void *name_key; /* "__name__", which is interned for good. */

pthread_mutex_t *gil_mutex(void)
{
    PyThreadState *own = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030C0000
    struct _gil_runtime_state *gil = own->interp->ceval.gil, copy;
#else
    struct _gil_runtime_state *gil = &_PyRuntime.ceval.gil, copy;
#endif
    if (!name_key && !(name_key = PyUnicode_InternFromString("__name__")))
        PyErr_Clear();
    peek_init();
    return PEEK(copy, gil) && read_gil(&copy.mutex).held == 1 && read_gil(&copy.mutex).last_holder == own
                   && first_thread(own->interp) == PyInterpreterState_ThreadHead(own->interp)
               ? &gil->mutex : NULL;
}

Gil read_gil(const pthread_mutex_t *mutex)
{
    const struct _gil_runtime_state *gil = (const void *)((const char *)mutex - offsetof(struct _gil_runtime_state, mutex));
    Gil copy = {.switches = gil->switch_number};
    memcpy(&copy.last_holder, &gil->last_holder, sizeof copy.last_holder);
    memcpy(&copy.held, &gil->locked, sizeof copy.held);
    return copy;
}

const void *first_thread(const PyInterpreterState *interpreter)
{
    const void *head;
    return PEEK(head, &interpreter->threads.head) ? head : NULL;
}

bool read_thread(Pages *pages, const void *address, HostThread *thread)
{
    PyThreadState state;
    if (!(pages ? peek_cached(pages, &state, address, sizeof state) : PEEK(state, address)))
        return false;
#if PY_VERSION_HEX >= 0x030D0000
    const void *frames = state.current_frame;
#else
    const void *frames = state.cframe;
#endif
    *thread = (HostThread){address, state.next, frames, state.thread_id, (uint32_t)state.native_thread_id};
    return true;
}

const void *peek_value(Pages *pages, const void *address, const void *key, uint64_t hash)
{
    PyDictObject dict;
    PyDictKeysObject keys;
    size_t head = offsetof(PyDictKeysObject, dk_indices);
    if (!peek_cached(pages, &dict, address, sizeof dict) || dict.ma_values
        || !peek_cached(pages, &keys, dict.ma_keys, head) || keys.dk_log2_index_bytes > 32)
        return NULL;
    uintptr_t entries = (uintptr_t)dict.ma_keys + head + ((size_t)1 << keys.dk_log2_index_bytes);
    for (Py_ssize_t n = 0; n < keys.dk_nentries && n < MOST_ENTRIES; n++) {
        PyDictKeyEntry entry = {0}; /* An entry for a string is its last two fields. */
        size_t size = keys.dk_kind == DICT_KEYS_GENERAL ? sizeof entry : sizeof(PyDictUnicodeEntry);
        if (!peek_cached(pages, (char *)(&entry + 1) - size, (const void *)(entries + n * size), size))
            return NULL;
        if (entry.me_value && (key ? (const void *)entry.me_key == key : (uint64_t)entry.me_hash == hash))
            return entry.me_value;
    }
    return NULL;
}

/* Code. Its names are copied when it is first seen, as it may be gone before Python reads the log. */

static void *reserve(Log *log, size_t bytes)
{
    size_t words = (bytes + 7) / 8;
    if (words > LOG_WORDS - log->used)
        return NULL;
    log->used += words;
    return log->words + log->used - words;
}

/* What is of another type, or cannot be read, is left empty. False if the log is full. */
static bool copy_text(Log *log, const void *address, bool is_bytes)
{
    Text *text = reserve(log, sizeof *text), found = {!is_bytes, 0};
    PyASCIIObject head;
    const char *data = NULL;
    Py_ssize_t length = 0;
    if (!text)
        return false;
    *text = found;
    if (!peek(&head, address, offsetof(PyBytesObject, ob_sval)))
        return true;
    if (is_bytes && head.ob_base.ob_type == &PyBytes_Type) {
        length = head.length; /* A bytes object has its size in the same place. */
        data = (const char *)address + offsetof(PyBytesObject, ob_sval);
    } else if (!is_bytes && head.ob_base.ob_type == &PyUnicode_Type && PEEK(head, address) && head.state.compact
               && (head.state.kind == 1 || head.state.kind == 2 || head.state.kind == 4)) {
        found.width = head.state.kind;
        length = head.length;
        data = (const char *)address + (head.state.ascii ? sizeof head : sizeof(PyCompactUnicodeObject));
    }
    if (length < 0 || length > LOG_WORDS)
        return true;
    found.length = (uint32_t)length;
    size_t before = log->used, size = (size_t)length * (found.width ? found.width : 1);
    void *copy = reserve(log, size);
    if (copy && peek(copy, data, size))
        *text = found;
    else
        log->used = before;
    return copy;
}

static bool define_code(Reader *self, const HostFrame *frame, const PyCodeObject *code)
{
    Log *log = &self->log;
    size_t start = log->used;
    CodeRecord *record = reserve(log, sizeof *record);
    if (!record || !copy_text(log, peek_value(&self->pages, frame->globals, name_key, 0), false)
        || !copy_text(log, code->co_qualname, false) || !copy_text(log, code->co_filename, false)
        || !copy_text(log, code->co_linetable, true)) {
        log->used = start;
        return false;
    }
    *record = (CodeRecord){CODE_RECORD, (uint32_t)(log->used - start), (uintptr_t)frame->code,
                           (int32_t)++self->code_count, code->co_firstlineno};
    return true;
}

/* An address does not tell a code object from one that was freed there, and only 3.12 and later number them. */
static CodeSlot *code_slot(Reader *self, const HostFrame *frame, const PyCodeObject *code, Py_hash_t name_hash)
{
    uint64_t fingerprint = 0, parts[] = {
        (uintptr_t)frame->code, (uintptr_t)code->co_qualname, (uintptr_t)code->co_filename, (uintptr_t)code->co_linetable,
        (uint64_t)code->co_firstlineno, (uint64_t)code->ob_base.ob_size,
#if PY_VERSION_HEX >= 0x030C0000
        code->co_version,
#else
        (uint64_t)name_hash,
#endif
    };
    for (size_t n = 0; n < sizeof parts / sizeof *parts; n++) {
        fingerprint = (fingerprint ^ parts[n]) * 0x9E3779B97F4A7C15u;
        fingerprint ^= fingerprint >> 32;
    }
    CodeSlot *oldest = NULL;
    for (uint64_t probe = 0; probe < CODE_PROBES; probe++) {
        CodeSlot *slot = &self->codes[(fingerprint + probe) % CODE_SLOTS];
        if (slot->number && slot->fingerprint == fingerprint)
            return slot;
        if (!oldest || slot->number < oldest->number)
            oldest = slot;
    }
    if (!define_code(self, frame, code))
        return NULL;
    *oldest = (CodeSlot){fingerprint, self->code_count, 0};
    return oldest;
}

void forget_codes(Reader *self, uint32_t after)
{
    for (size_t n = 0; self->code_count > after && n < CODE_SLOTS; n++)
        if (self->codes[n].number > after)
            self->codes[n].number = 0;
}

/* Frames. */

static HostFrame host_frame(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    const void *code = (const void *)(frame->f_executable.bits & ~(uintptr_t)3), *instruction = frame->instr_ptr;
#elif PY_VERSION_HEX >= 0x030D0000
    const void *code = frame->f_executable, *instruction = frame->instr_ptr;
#else
    const void *code = frame->f_code, *instruction = frame->prev_instr;
#endif
    return (HostFrame){code, instruction, frame->f_globals, frame->owner == FRAME_OWNED_BY_GENERATOR};
}

/* Gives how many frames there are, or -1. The nth from the inside goes to frames[n % MOST_DEPTH],
 * so the outermost stay, unless it is to stop at the `innermost`. */
static int walk(Reader *self, const HostThread *thread, bool innermost)
{
    const void *next = thread->frames;
#if PY_VERSION_HEX < 0x030D0000
    _PyCFrame c_frame;
    if (!peek_cached(&self->pages, &c_frame, next, sizeof c_frame))
        return -1;
    next = c_frame.current_frame;
#endif
    int count = 0;
    for (int walked = 0; next && !(innermost && count == MOST_DEPTH); walked++) {
        _PyInterpreterFrame frame;
        if (walked == MOST_WALKED || !peek_cached(&self->pages, &frame, next, FRAME_HEAD))
            return -1;
        if (frame.owner <= FRAME_OWNED_BY_FRAME_OBJECT) /* The others mark a call from C. */
            self->scratch->frames[count++ % MOST_DEPTH] = host_frame(&frame);
        next = frame.previous;
    }
    return count;
}

static void code_head(const struct Scratch *scratch, int row, PyCodeObject *code)
{
    memcpy(code, scratch->codes + row * CODE_HEAD, CODE_HEAD);
}

static bool read_codes(struct Scratch *scratch, int count)
{
    for (int row = 0; row < count; row++)
        scratch->pieces[row] = (struct iovec){(void *)scratch->frames[row].code, CODE_HEAD};
    if (!peek_pieces(scratch->codes, scratch->pieces, count))
        return false;
    for (int row = 0; row < count; row++) {
        PyCodeObject code;
        code_head(scratch, row, &code);
        if (code.ob_base.ob_base.ob_type != &PyCode_Type)
            return false;
        scratch->pieces[row] = (struct iovec){(char *)code.co_name + offsetof(PyASCIIObject, hash), sizeof(Py_hash_t)};
    }
    return PY_VERSION_HEX >= 0x030C0000 || peek_pieces(scratch->name_hashes, scratch->pieces, count);
}

Outcome read_stack(Reader *self, const void *thread_state, unsigned flags, StackRecord **record)
{
    struct Scratch *scratch = self->scratch;
    HostThread thread;
    peek_again(&self->pages);
    if (!read_thread(&self->pages, thread_state, &thread))
        return UNREADABLE;
    const void *guest = self->guest_threads ? peek_value(&self->pages, self->guest_threads, NULL, thread.ident) : NULL;
    int guest_depth = guest ? read_guest(&self->pages, guest, scratch->words) : 0;
    int depth = guest_depth < 0 ? -1 : walk(self, &thread, guest_depth), kept = Py_MIN(depth, MOST_DEPTH);
    if (depth <= 0)
        return depth ? UNREADABLE : EMPTY;
    if (scratch->frames[(depth - 1) % MOST_DEPTH].code == self->background_code)
        return OURS;
    if (!read_codes(scratch, kept))
        return UNREADABLE;

    size_t size = guest_depth;
    CodeSlot *slot = NULL;
    for (int n = depth - 1; n >= depth - kept; n--) {
        const HostFrame *frame = &scratch->frames[n % MOST_DEPTH];
        PyCodeObject code;
        code_head(scratch, n % MOST_DEPTH, &code);
        intptr_t offset = (intptr_t)((uintptr_t)frame->instruction - (uintptr_t)frame->code - CODE_HEAD);
        if (offset < -2 || offset > 2 * code.ob_base.ob_size)
            return UNREADABLE;
        if (!frame->of_generator && offset < 2 * code._co_firsttraceable)
            continue; /* As for Python, it is no frame yet. */
        if (!(slot = code_slot(self, frame, &code, scratch->name_hashes[n % MOST_DEPTH])))
            return LOG_FULL;
        scratch->words[size++] = (uint64_t)slot->number << 32 | (uint32_t)Py_MAX(offset, 0);
    }
    if (!slot)
        return EMPTY;
    if (!(flags & RUNNING)) { /* Only the code object can tell whether it waits. Ask ever more seldom. */
        slot->waits++;
        self->should_wake |= !(slot->waits & (slot->waits - 1));
    }
    if (!(*record = reserve(&self->log, sizeof **record + 8 * size)))
        return LOG_FULL;
    **record = (StackRecord){STACK_RECORD, (uint32_t)(sizeof **record / 8 + size), 0, 0, thread.native_id,
                             (uint16_t)(flags | (depth > kept ? CUT : 0)), (uint16_t)guest_depth};
    memcpy(*record + 1, scratch->words, 8 * size);
    return READ;
}
#endif
