#include "binding/key_cache.h"

/* This is keys.py's CACHE_SIZE. A full cache is emptied. */
#define MOST_KEYS (1 << 16)

/* These are keys.py's values of `Entry.changes`. */
enum { NEVER_CHANGES, CHANGES_WITH_CONTENTS };

/* What a value that may change held when its number was asked for. Each object here is a reference. */
typedef struct {
    CachedKey cached;
    size_t count;
    PyObject *objects[]; /* These are the value, its dictionary or None, and then what those two refer to. */
} Contents;

static CachedKey no_slots[1];

void keys_init(KeyCache *self, PyObject *ask)
{
    *self = (KeyCache){.slots = no_slots, .ask = Py_XNewRef(ask)};
}

/* Returns NULL for an int, and for a free slot. */
static PyObject *object_of(uint64_t key)
{
    return key & 1 ? NULL : (PyObject *)(uintptr_t)key;
}

static int visit_keys(const KeyCache *self, visitproc visit, void *arg)
{
    for (uint32_t i = 0; self->used && i <= self->mask; i++)
        Py_VISIT(object_of(self->slots[i].key));
    for (size_t i = 0; self->changing.slots && i <= self->changing.mask; i++) {
        const Contents *contents = self->changing.slots[i].value;
        for (size_t n = 0; contents && n < contents->count; n++)
            Py_VISIT(contents->objects[n]);
    }
    return 0;
}

static int drop(PyObject *object, void *unused)
{
    Py_DECREF(object);
    return 0;
}

static void empty(KeyCache *self)
{
    /* Dropping a value may run a finalizer that comes back to this cache. */
    KeyCache old = *self;
    *self = (KeyCache){.slots = no_slots, .ask = old.ask};
    visit_keys(&old, drop, NULL);
    table_empty(&old.changing);
    if (old.used)
        PyMem_Free(old.slots);
}

void keys_release(KeyCache *self)
{
    empty(self);
    Py_CLEAR(self->ask);
}

int keys_traverse(KeyCache *self, visitproc visit, void *arg)
{
    Py_VISIT(self->ask);
    return visit_keys(self, visit, arg);
}

static uint64_t key_of(PyObject *value)
{
    int64_t number;
    bool fits = plain_int(value, &number) && number >= INT64_MIN / 2 && number <= INT64_MAX / 2;
    return fits ? 2 * (uint64_t)number + 1 : (uintptr_t)value;
}

static PyObject *string_of(uint64_t key)
{
    PyObject *object = object_of(key);
    return object && PyUnicode_CheckExact(object) ? object : NULL;
}

/* Returns the slot that holds `key` or an equal string, or the free one where it belongs. */
static CachedKey *probe(const KeyCache *self, uint64_t key)
{
    PyObject *string = string_of(key), *other;
    for (uint32_t i = key_hash(string ? (uint64_t)PyObject_Hash(string) : key);; i++) {
        CachedKey *slot = &self->slots[i & self->mask];
        if (slot->key == key || !slot->key
            || (string && (other = string_of(slot->key)) && !PyUnicode_Compare(string, other)))
            return slot;
    }
}

static bool make_room(KeyCache *self)
{
    if (2 * self->used < self->mask)
        return true;
    KeyCache grown = *self;
    grown.mask = self->used ? 2 * self->mask + 1 : 63;
    if (!(grown.slots = PyMem_Calloc(grown.mask + 1, sizeof(CachedKey))))
        return false;
    if (self->used) {
        for (CachedKey *old = self->slots; old <= self->slots + self->mask; old++)
            if (old->key)
                *probe(&grown, old->key) = *old;
        PyMem_Free(self->slots);
    }
    *self = grown;
    return true;
}

typedef struct {
    PyObject **next, **end;
} Walk;

static int count_object(PyObject *object, void *count)
{
    return ++*(size_t *)count, 0;
}

static int keep_object(PyObject *object, void *walk)
{
    return *((Walk *)walk)->next++ = Py_NewRef(object), 0;
}

static int compare_object(PyObject *object, void *argument)
{
    Walk *walk = argument;
    return walk->next == walk->end || *walk->next++ != object;
}

HOT int visit_contents(PyObject *value, PyObject *dictionary, visitproc visit, void *arg)
{
    return (PyObject_IS_GC(value) && Py_TYPE(value)->tp_traverse(value, visit, arg))
           || (dictionary != Py_None && Py_TYPE(dictionary)->tp_traverse(dictionary, visit, arg));
}

static bool is_unchanged(Contents *contents)
{
    Walk walk = {contents->objects + 2, contents->objects + contents->count};
    return !visit_contents(contents->objects[0], contents->objects[1], compare_object, &walk) && walk.next == walk.end;
}

/* A buffer's bytes are no objects, so a buffer is asked for every time. So is a value that finds no memory. */
static void keep_contents(KeyCache *self, PyObject *value, CachedKey cached)
{
    PyObject *dictionary = PyObject_GenericGetDict(value, NULL);
    PyErr_Clear();
    dictionary = dictionary ? dictionary : Py_NewRef(Py_None);
    size_t count = 2;
    visit_contents(value, dictionary, count_object, &count);
    Contents *contents = PyObject_CheckBuffer(value) ? NULL : lib_realloc(NULL, sizeof *contents + count * sizeof value);
    Slot *slot = contents ? table_claim(&self->changing, cached.key, 0) : NULL;
    Contents *old = slot ? slot->value : NULL;
    if (slot) {
        *contents = (Contents){cached, count};
        Walk walk = {contents->objects};
        keep_object(value, &walk);
        keep_object(dictionary, &walk);
        visit_contents(value, dictionary, keep_object, &walk);
        slot->value = contents;
    }
    for (size_t n = 0; old && n < old->count; n++)
        Py_DECREF(old->objects[n]);
    lib_free(slot ? old : contents);
    Py_DECREF(dictionary);
}

NOINLINE bool ask(KeyCache *self, PyObject *value, CachedKey *found)
{
    PyObject *answer = PyObject_CallOneArg(self->ask ? self->ask : Py_None, value), *unused;
    int changes = NEVER_CHANGES;
    *found = (CachedKey){key_of(value)};
    bool good = answer && (PyTuple_Check(answer) ? PyArg_ParseTuple(answer, "IIiO", &found->number, &found->serial, &changes, &unused)
                                                 : PyArg_Parse(answer, "I", &found->number));
    Py_XDECREF(answer);
    if (!good)
        return false;
    if (self->used + self->changing.used >= MOST_KEYS)
        empty(self);
    CachedKey *slot;
    if (changes == CHANGES_WITH_CONTENTS) {
        keep_contents(self, value, *found);
    } else if (changes == NEVER_CHANGES && make_room(self) && !(slot = probe(self, found->key))->key) {
        Py_XINCREF(object_of(found->key));
        *slot = *found;
        self->used++;
    }
    return true;
}

bool keys_search(KeyCache *self, PyObject *value, CachedKey *found)
{
    Contents *contents = table_get(&self->changing, (uintptr_t)value, 0);
    const CachedKey *slot = contents ? &contents->cached : probe(self, key_of(value));
    *found = *slot;
    return (contents ? is_unchanged(contents) : slot->key != 0) || ask(self, value, found);
}
