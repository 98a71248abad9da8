/* Counters: named amounts beside time, such as gas or bytes. Until the first count they cost nothing.
 *
 * A callee's entry in the sites needs all that was counted under its calls. So it loses its track's totals
 * as a call begins, and gains them as the call ends.
 */
#pragma once
#include "lib/call_tree.h"

#define NO_COUNTER UINT32_MAX

/* A tally's key is one of these, plus the number of a counter or of a line's site. */
enum { NODE_COUNTER = 1 << 28, SITE_COUNTER = 2 << 28, NODE_LINE = 3 << 28, TALLY_KINDS = 3 << 28 };

/* An amount that only some nodes or site entries have. */
typedef struct Tally {
    uint32_t owner, key;
    int64_t amount;
    int64_t lineless; /* This is to `amount` what an entry's `lineless_time` is to its time. */
} Tally;

/* What a track has counted since it was first at a site. */
typedef struct Counts {
    CallTree *tree;
    int64_t totals[MOST_COUNTERS];
} Counts;

/* Returns a counter's number, or NO_COUNTER if it is new and there is no room. */
INTERNAL uint32_t counter_number(CallTree *, String name);
/* Returns a tally, which it makes on first use. Returns NULL if there is no memory. */
INTERNAL Tally *tally_of(CallTree *, uint32_t owner, uint32_t key);
/* Adds to a counter in a node and a site entry of the innermost frame. The entry may be 0. */
INTERNAL void counter_add(CallTree *, Track *, uint32_t node, uint32_t entry, bool has_line, uint32_t counter, int64_t amount);
/* Adds to a counter in the innermost frame, and at its site. */
INTERNAL void track_count(CallTree *, Track *, uint32_t counter, int64_t amount);
/* Adds a track's totals, times `sign`, to a callee's entry. */
INTERNAL void counts_to_call(const Counts *, uint32_t entry, int sign);
/* Does that for all the calls that are under way. */
INTERNAL void counts_to_open_calls(const Track *, int sign);
