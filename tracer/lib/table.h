/* A hash table from two numbers to memory that it owns. */
#pragma once
#include "lib/platform.h"

typedef struct {
    uint64_t first, second;
    void *value; /* It is NULL in a free slot. */
} Slot;

/* All zeros is an empty one. */
typedef struct {
    Slot *slots; /* It uses open addressing, and is at most half full. */
    size_t mask, used;
} Table;

/* Returns the key's slot, which the caller must fill if it is new, or NULL if there is no memory. */
INTERNAL Slot *table_claim(Table *, uint64_t first, uint64_t second);
INTERNAL void table_empty(Table *);

HOT Slot *table_slot(const Table *self, uint64_t first, uint64_t second)
{
    for (size_t i = (size_t)((first + (second << 20)) * 0x9E3779B97F4A7C15u >> 32);; i++) {
        Slot *slot = &self->slots[i & self->mask];
        if (likely(slot->first == first && slot->second == second) || !slot->value)
            return slot;
    }
}

HOT void *table_get(const Table *self, uint64_t first, uint64_t second)
{
    return likely(self->slots) ? table_slot(self, first, second)->value : NULL;
}
