#include "lib/event_log.h"

#define BLOCK_EVENTS 8192
#define BACKLOG 16

bool staged_allocate(Staged *self, size_t events)
{
    *self = (Staged){lib_realloc(NULL, events * sizeof(int64_t)), lib_realloc(NULL, events * sizeof(uint32_t)), 0};
    if (self->times && self->words)
        return true;
    staged_free(self);
    return false;
}

void staged_free(Staged *self)
{
    lib_free(self->times);
    lib_free(self->words);
    *self = (Staged){0};
}

bool log_open(EventLog *self, int64_t capacity)
{
    self->capacity = capacity;
    self->block_events = (uint32_t)LESSER(capacity, BLOCK_EVENTS);
    /* A slice adds up to two events before the count is checked. */
    self->earliest = INT64_MAX;
    return staged_allocate(&self->staged, self->block_events + 1);
}

static void free_unwanted(EventLog *self)
{
    for (Block *old; (old = self->oldest) && old != self->kept && old != self->outbox; lib_free(old))
        self->oldest = old->next;
}

void log_empty_outbox(EventLog *self)
{
    self->outbox = NULL;
    self->waiting = 0;
    self->earliest = INT64_MAX;
    free_unwanted(self);
}

void log_empty(EventLog *self)
{
    self->staged.count = 0;
    self->first = self->base = 0;
    self->kept = NULL;
    log_empty_outbox(self);
}

void log_close(EventLog *self)
{
    log_empty(self);
    staged_free(&self->staged);
    self->capacity = 0;
}

static int planes_for(uint64_t bits)
{
    int planes = 1;
    while (bits >>= 8)
        planes++;
    return planes;
}

Block *log_pack(const EventLog *self, Staged *events)
{
    size_t count = events->count;
    uint64_t *restrict steps = (uint64_t *)events->times;
    const uint32_t *restrict words = events->words;
    uint64_t base = self->first || !count ? (uint64_t)self->base : steps[0];
    uint64_t previous = base, step_bits = 0, word_bits = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t step = steps[i] - previous;
        previous = steps[i];
        step_bits |= steps[i] = step << 1 ^ (uint64_t)((int64_t)step >> 63);
        word_bits |= words[i];
    }
    int time_planes = planes_for(step_bits), word_planes = planes_for(word_bits);
    size_t size = BLOCK_HEADER_SIZE + count * (time_planes + word_planes);
    Block *block = lib_realloc(NULL, sizeof *block + size);
    if (!block)
        return NULL;
    *block = (Block){NULL, self->first, size};
    uint8_t *restrict out = block->bytes;
    out = put_number(put_number(put_number(out, self->first, 8), base, 8), count, 4);
    *out++ = (uint8_t)time_planes;
    *out++ = (uint8_t)word_planes;
    for (int plane = 0; plane < time_planes; plane++, out += count)
        for (size_t i = 0; i < count; i++)
            out[i] = (uint8_t)(steps[i] >> 8 * plane);
    for (int plane = 0; plane < word_planes; plane++, out += count)
        for (size_t i = 0; i < count; i++)
            out[i] = (uint8_t)(words[i] >> 8 * plane);
    return block;
}

/* Returns the latest block from which there are still `times` the capacity. */
static Block *trimmed(const EventLog *self, Block *block, int times)
{
    if (!block)
        return self->newest;
    while (block->next && (self->first - block->next->first) / times >= self->capacity)
        block = block->next;
    return block;
}

void log_seal(EventLog *self)
{
    Staged *staged = &self->staged;
    if (!staged->count)
        return;
    int64_t latest = self->first ? self->base : INT64_MIN;
    for (uint32_t i = 0; i < staged->count; i++)
        latest = GREATER(latest, staged->times[i]);
    Block *block = log_pack(self, staged);
    self->base = latest;
    self->first += staged->count;
    staged->count = 0;
    if (!block)
        return;
    *(self->oldest ? &self->newest->next : &self->oldest) = block;
    self->newest = block;
    self->kept = trimmed(self, self->kept, 1);
    self->waiting++;
    if (self->streaming)
        self->outbox = trimmed(self, self->outbox, BACKLOG);
    free_unwanted(self);
}
