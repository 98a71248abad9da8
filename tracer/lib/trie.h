/* Rows that are unique by a parent row and a key, with a hash index over both.
 *
 * Every row begins with those two numbers. Row 0 stands for no row, and is the parent of the roots,
 * which are not in the index.
 */
#pragma once
#include "lib/platform.h"

typedef struct {
    union {
        void *rows;
        struct Node *nodes;
        struct SiteEntry *entries;
    };
    uint32_t *index; /* It uses open addressing, and is at most half full. */
    uint32_t index_mask, count, allocated;
} Trie;

/* `size` is the size of a row in all of these. Opening returns false if there is no memory. */
INTERNAL bool trie_open(Trie *, size_t size);
INTERNAL void trie_close(Trie *);
INTERNAL void trie_empty(Trie *, size_t size);
/* Adds a row that is zero but for its parent and key. Returns 0 if there is no memory. */
INTERNAL uint32_t trie_add(Trie *, size_t size, uint32_t parent, uint32_t key);

/* Returns the slot of the index that holds this child, or the free one where it belongs. */
HOT uint32_t *trie_slot(const Trie *self, size_t size, uint32_t parent, uint32_t key)
{
    uint64_t both = (uint64_t)key << 32 | parent;
    for (uint32_t i = (uint32_t)(both * 0x9E3779B97F4A7C15u >> 32);; i++) {
        uint32_t *slot = &self->index[i & self->index_mask];
        const uint32_t *row = (const uint32_t *)((const char *)self->rows + *slot * size);
        if (likely(row[0] == parent && row[1] == key) || !*slot)
            return slot;
    }
}
