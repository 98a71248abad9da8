#include "names.h"

/* As tracer/_dispatch.py's CACHE_SIZE. A full cache is emptied. */
#define MOST_NAMES (1 << 16)

static Name no_slots[1];

void names_init(Names *self, PyObject *number)
{
    *self = (Names){.slots = no_slots, .number = Py_XNewRef(number)};
}

/* NULL for an int, and for a free slot. */
static PyObject *object_of(uint64_t key)
{
    return key & 1 ? NULL : (PyObject *)(uintptr_t)key;
}

static void empty(Names *self)
{
    /* Dropping a value may run a finalizer that comes back to this cache. */
    Names old = *self;
    *self = (Names){.slots = no_slots, .number = old.number};
    if (!old.used)
        return;
    for (uint32_t i = 0; i <= old.mask; i++)
        Py_XDECREF(object_of(old.slots[i].key));
    PyMem_Free(old.slots);
}

void names_release(Names *self)
{
    empty(self);
    Py_CLEAR(self->number);
}

int names_traverse(Names *self, visitproc visit, void *arg)
{
    Py_VISIT(self->number);
    for (uint32_t i = 0; self->used && i <= self->mask; i++)
        Py_VISIT(object_of(self->slots[i].key));
    return 0;
}

static Name name_of(PyObject *value)
{
    int64_t bits = (intptr_t)value, number;
    if (PyUnicode_CheckExact(value))
        bits = PyObject_Hash(value);
    else if (plain_int(value, &number) && number >= INT64_MIN / 2 && number <= INT64_MAX / 2)
        return (Name){2 * (uint64_t)number + 1, name_hash(number)};
    return (Name){(uintptr_t)value, name_hash(bits)};
}

static bool equal_strings(PyObject *a, PyObject *b)
{
    return a && b && PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b) && !PyUnicode_Compare(a, b);
}

/* The slot that holds `name`, or the free one where it belongs. */
static Name *probe(const Names *self, Name name)
{
    for (uint32_t i = name.hash;; i++) {
        Name *slot = &self->slots[i & self->mask];
        if (slot->key == name.key || !slot->key
            || (slot->hash == name.hash && equal_strings(object_of(slot->key), object_of(name.key))))
            return slot;
    }
}

static bool make_room(Names *self)
{
    if (self->used >= MOST_NAMES)
        empty(self);
    if (2 * self->used < self->mask)
        return true;
    Names grown = *self;
    grown.mask = self->used ? 2 * self->mask + 1 : 63;
    if (!(grown.slots = PyMem_Calloc(grown.mask + 1, sizeof(Name))))
        return false;
    if (self->used) {
        for (Name *old = self->slots; old <= self->slots + self->mask; old++)
            if (old->key)
                *probe(&grown, *old) = *old;
        PyMem_Free(self->slots);
    }
    *self = grown;
    return true;
}

bool names_search(Names *self, PyObject *value, uint32_t *location)
{
    Name name = name_of(value), *slot = probe(self, name);
    if (slot->key) {
        *location = slot->location;
        return true;
    }
    PyObject *number = PyObject_CallOneArg(self->number ? self->number : Py_None, value);
    if (!number)
        return false;
    *location = (uint32_t)PyLong_AsUnsignedLong(number);
    Py_DECREF(number);
    if (PyErr_Occurred())
        return false;
    if (make_room(self) && !(slot = probe(self, name))->key) {
        Py_XINCREF(object_of(name.key));
        *slot = (Name){name.key, name.hash, *location};
        self->used++;
    }
    return true;
}
