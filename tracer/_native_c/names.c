#include "names.h"

/* As tracer/_dispatch.py's CACHE_SIZE. A full cache is emptied. */
#define MOST_NAMES (1 << 16)

static Name no_slots[1];

void names_init(Names *self, PyObject *number)
{
    *self = (Names){.slots = no_slots, .number = Py_XNewRef(number)};
}

static void empty(Names *self)
{
    /* Dropping a value may run a finalizer that comes back to this cache. */
    Names old = *self;
    *self = (Names){.slots = no_slots, .number = old.number};
    if (!old.used)
        return;
    for (uint32_t i = 0; i <= old.mask; i++)
        Py_XDECREF(old.slots[i].value);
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
        Py_VISIT(self->slots[i].value);
    return 0;
}

static bool same(PyObject *a, PyObject *b)
{
    int64_t x, y;
    if (a == b)
        return true;
    if (plain_int(a, &x))
        return plain_int(b, &y) && x == y;
    return PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b) && !PyUnicode_Compare(a, b);
}

/* The slot that holds `value`, or the free one where it belongs. */
static Name *probe(const Names *self, PyObject *value, uint32_t hash)
{
    for (uint32_t i = hash;; i++) {
        Name *slot = &self->slots[i & self->mask];
        if (!slot->value || (slot->hash == hash && same(slot->value, value)))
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
            if (old->value)
                *probe(&grown, old->value, old->hash) = *old;
        PyMem_Free(self->slots);
    }
    *self = grown;
    return true;
}

bool names_search(Names *self, PyObject *value, uint32_t *location)
{
    if (PyUnicode_CheckExact(value) && ((PyASCIIObject *)value)->hash == -1)
        PyObject_Hash(value);
    uint32_t hash = name_hash(value);
    Name *slot = probe(self, value, hash);
    if (slot->value) {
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
    if (make_room(self) && !(slot = probe(self, value, hash))->value) {
        *slot = (Name){Py_NewRef(value), hash, *location};
        self->used++;
    }
    return true;
}
