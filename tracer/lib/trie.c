#include "lib/trie.h"

#define FIRST_ROWS 64
#define MOST_ROWS ((uint32_t)1 << 30) /* A timeline event has this much room for a node's number. */

bool trie_open(Trie *self, size_t size)
{
    self->rows = lib_realloc(NULL, FIRST_ROWS * size);
    self->index = lib_realloc(NULL, 2 * FIRST_ROWS * sizeof *self->index);
    self->allocated = FIRST_ROWS;
    self->index_mask = 2 * FIRST_ROWS - 1;
    if (self->rows && self->index)
        trie_empty(self, size);
    return self->rows && self->index;
}

void trie_close(Trie *self)
{
    lib_free(self->rows);
    lib_free(self->index);
}

void trie_empty(Trie *self, size_t size)
{
    memset(self->rows, 0, size);
    memset(self->index, 0, ((size_t)self->index_mask + 1) * sizeof *self->index);
    self->count = 1;
}

static bool grow_index(Trie *self, size_t size)
{
    uint32_t *index = lib_calloc(2 * ((size_t)self->index_mask + 1), sizeof *index);
    if (!index)
        return false;
    lib_free(self->index);
    self->index = index;
    self->index_mask = 2 * self->index_mask + 1;
    for (uint32_t n = 1; n < self->count; n++) {
        const uint32_t *row = (const uint32_t *)((const char *)self->rows + n * size);
        if (row[0])
            *trie_slot(self, size, row[0], row[1]) = n;
    }
    return true;
}

uint32_t trie_add(Trie *self, size_t size, uint32_t parent, uint32_t key)
{
    if (self->count == self->allocated) {
        uint32_t more = self->allocated + self->allocated / 2;
        void *rows = more > MOST_ROWS || more > SIZE_MAX / size ? NULL : lib_realloc(self->rows, more * size);
        if (!rows)
            return 0;
        self->rows = rows;
        self->allocated = more;
    }
    if (2 * self->count > self->index_mask && !grow_index(self, size))
        return 0;
    uint32_t *row = memset((char *)self->rows + self->count * size, 0, size);
    row[0] = parent;
    row[1] = key;
    if (parent)
        *trie_slot(self, size, parent, key) = self->count;
    return self->count++;
}
