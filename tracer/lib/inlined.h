/* Inlined functions. They have nodes under that of the routine whose code holds them, but no frames.
 *
 * A chain is the number for the functions that were inlined into one another at an address.
 */
#pragma once
#include "lib/call_tree.h"

enum { NO_CHAIN };

/* Returns a new chain, which is `outer` and then a function. Returns NO_CHAIN if that cannot be. */
INTERNAL uint32_t chain_add(CallTree *, uint32_t outer, uint32_t location);
/* Returns the node of a chain under a routine's. Past the tree's caps it returns one further out. */
INTERNAL uint32_t inlined_node(CallTree *, uint32_t node, uint32_t chain);
/* Opens a frame for a call that inlined code makes. The tree must be running. */
INTERNAL bool track_push_from(CallTree *, Track *, uint32_t chain, uint32_t location);
