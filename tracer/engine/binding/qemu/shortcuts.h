/* The steps from block to block that the tracker has been seen to take, and that need no questions again.
 *
 * Each node of the call tree has a small hash table of its steps. shortcuts.c fills the tables and counts
 * their runs, and walk.c takes the steps. Whatever else happens is left to the tracker, which has the rules.
 */
#pragma once
#include "binding/qemu/reader.h"

#define LINELESS 32 /* In `ticks`, the instructions with no line are this many bits above all instructions. */

/* A step that changes a frame: a call, a return, or a JUMP that is a tail call. */
typedef struct {
    int32_t flow;
    uint32_t node; /* This one runs next. */
    uint64_t address, return_to;
    bool is_light;       /* Its frame need not be opened, as it interrupts no call of its routine further out. */
    bool has_writer;     /* It is a return that first restores the stack pointer from another register. */
    bool is_recursion;   /* Its routine calls itself, so the call's site gets no time. */
    int32_t stacked;
    uint64_t claimed;    /* These bits of `ticks` stay with the call's site. */
    /* These are of the calls that have ended with no frame, and that the tree does not have yet. */
    int64_t calls, time, lineless_time, min_time, max_time;
    uint32_t chain, site, site_entry, call_entry, callee_entry;
    Routine callee;
} Change;

typedef struct {
    uint64_t words; /* The word of the block that ends is above that of the next. It is 0 in a free slot. */
    uint64_t ticks;
    uint32_t runs;
    int16_t pushed, reach;
    Change *change;
} Shortcut;

struct NodeShortcuts {
    Shortcut *slots;
    uint32_t mask, used;
    uint32_t routine; /* This is the entry of the node's sites. */
    uint64_t detours; /* A step was sought this often away from its own slot. */
};

HOT Shortcut *own_slot(const NodeShortcuts *table, uint64_t words)
{
    return table->slots + ((uint32_t)(words * 0x9E3779B97F4A7C15u >> 40) & table->mask);
}

/* Returns a step that is not in its own slot, or NULL. */
Shortcut *shortcuts_seek(Shortcuts *, NodeShortcuts *, uint64_t words);
/* Gives each of the tree's nodes a table. Returns false without memory. */
bool shortcuts_cover(Shortcuts *, const CallTree *);
/* Remembers the step from one block to the next that has just been followed, if it will always do the same. */
void shortcuts_remember(RingReader *, FlowTracker *, const Before *, uint32_t from, uint32_t to, int64_t sp);
/* Counts the runs that the shortcuts have had, and forgets the shortcuts. */
void shortcuts_forget(RingReader *, FlowTracker *);
/* Follows the words from `at` for as long as they take steps that are remembered. Returns where it has stopped. */
uint64_t shortcuts_walk(RingReader *, FlowTracker *, const uint32_t *words, uint64_t at, uint64_t end, Place *);
