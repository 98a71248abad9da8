/* A cache from Python values to numbers, in front of the Python function that gives them.
 *
 * An exact int or str matches by value, and anything else by identity, so that no look-up runs Python
 * code. The function behind the cache matches by equality. A value that may change is asked for again
 * once one of its attributes or items is another object.
 */
#pragma once
#include "binding/compat.h"
#include "lib/table.h"

typedef struct {
    uint64_t key;    /* It is twice an int plus one, or a reference to the value, or 0 in a free slot. */
    uint32_t number;
    union {
        uint32_t likely_node; /* A dispatch guesses that the routine's next call goes here. */
        uint32_t serial;      /* A GuestStack tells keys of one name apart by this. */
    };
} CachedKey;

typedef struct {
    CachedKey *slots; /* It uses open addressing, and is at most half full. */
    uint32_t mask, used;
    Table changing;   /* It has the values that may change, with what they held. */
    PyObject *ask;    /* It returns a value's number, or a tuple that begins as keys.py's Entry does. */
} KeyCache;

void keys_init(KeyCache *, PyObject *ask);
void keys_release(KeyCache *);
int keys_traverse(KeyCache *, visitproc, void *);
/* Returns false, with the exception set, if `ask` raised. */
bool keys_search(KeyCache *, PyObject *value, CachedKey *found);

HOT uint32_t key_hash(uint64_t bits)
{
    bits *= 0x9E3779B97F4A7C15u;
    return (uint32_t)(bits >> 32 ^ bits >> 47);
}

/* Returns the value's slot if that is the first that it could have. This calls nothing.
 * Trying the `next_too` costs a little, and saves mispredicted branches among many names. */
HOT CachedKey *keys_find_fast(const KeyCache *self, PyObject *value, bool next_too)
{
    int64_t number;
    uint64_t key = (uintptr_t)value, bits = key;
    if (PyUnicode_CheckExact(value))
        bits = ((PyASCIIObject *)value)->hash; /* It is -1 until keys_search has had it computed. */
    else if (small_int(value, &number))
        bits = key = 2 * (uint64_t)number + 1;
    uint32_t i = key_hash(bits);
    i += next_too && self->slots[i & self->mask].key != key;
    CachedKey *slot = &self->slots[i & self->mask];
    return likely(slot->key == key) ? slot : NULL;
}

HOT bool keys_find(KeyCache *self, PyObject *value, uint32_t *number)
{
    const CachedKey *slot = keys_find_fast(self, value, false);
    CachedKey found;
    if (unlikely(!slot) && !keys_search(self, value, &found))
        return false;
    *number = likely(slot) ? slot->number : found.number;
    return true;
}
