/* Collects timeline events into blocks, and keeps the newest.
 *
 * An event says that a node ran until a time. Its word is the node's number above two flag bits.
 */
#pragma once
#include "lib/platform.h"

enum { CALLED_FLAG = 1, ASLEEP_FLAG = 2, FLAG_BITS = 2 };

#define BLOCK_HEADER_SIZE 22

/* Events that are in no block yet. */
typedef struct {
    int64_t *times;
    uint32_t *words;
    uint32_t count;
} Staged;

typedef struct Block {
    struct Block *next;
    int64_t first; /* This is the number of its first event. */
    size_t size;
    uint8_t bytes[];
} Block;

typedef struct {
    Staged staged;
    uint32_t block_events;
    int64_t capacity; /* At least this many of the newest events are kept. It is 0 without a timeline. */
    int64_t first;    /* This is the number of the first staged event. */
    int64_t base;     /* This is the latest time of any event in a block. */
    int64_t earliest; /* No slice that has ended since the outbox was emptied began before this. */
    bool streaming;
    uint32_t waiting; /* This many blocks were made since the outbox was emptied. */
    /* The blocks form one list. Those from `kept` on are the timeline, and those from `outbox` on await a capture. */
    Block *oldest, *kept, *outbox, *newest;
} EventLog;

INTERNAL bool staged_allocate(Staged *, size_t events);
INTERNAL void staged_free(Staged *);

HOT void staged_add(Staged *self, int64_t time, uint32_t word)
{
    self->times[self->count] = time;
    self->words[self->count++] = word;
}

INTERNAL bool log_open(EventLog *, int64_t capacity);
INTERNAL void log_close(EventLog *);
INTERNAL void log_empty(EventLog *);
INTERNAL void log_empty_outbox(EventLog *);
/* A block that there is no memory for leaves a gap, which readers count. */
INTERNAL void log_seal(EventLog *);
/* Packs `events`, which follow the log's last block. It uses them up, and returns NULL without memory. */
INTERNAL Block *log_pack(const EventLog *, Staged *events);
