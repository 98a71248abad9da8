#include "lib/table.h"

#define FIRST_SLOTS 16

static bool grow_table(Table *self)
{
    size_t count = self->slots ? 2 * (self->mask + 1) : FIRST_SLOTS;
    Table bigger = {lib_calloc(count, sizeof(Slot)), count - 1, self->used};
    if (!bigger.slots)
        return false;
    for (size_t i = 0; self->slots && i <= self->mask; i++)
        if (self->slots[i].value)
            *table_slot(&bigger, self->slots[i].first, self->slots[i].second) = self->slots[i];
    lib_free(self->slots);
    *self = bigger;
    return true;
}

Slot *table_claim(Table *self, uint64_t first, uint64_t second)
{
    if (2 * self->used >= self->mask && !grow_table(self))
        return NULL;
    Slot *slot = table_slot(self, first, second);
    self->used += !slot->value;
    slot->first = first;
    slot->second = second;
    return slot;
}

void table_empty(Table *self)
{
    for (size_t i = 0; self->slots && i <= self->mask; i++)
        lib_free(self->slots[i].value);
    lib_free(self->slots);
    *self = (Table){NULL, 0, 0};
}
