#include "lib/inlined.h"

typedef struct {
    uint32_t outer, location;
} ChainLink;

uint32_t chain_add(CallTree *tree, uint32_t outer, uint32_t location)
{
    if (outer > tree->chains.size / sizeof(ChainLink) || location <= TABLE_FULL || location >= tree->names.count)
        return NO_CHAIN;
    tree->chains.failed = false;
    buffer_add(&tree->chains, &(ChainLink){outer, location}, sizeof(ChainLink));
    return tree->chains.failed ? NO_CHAIN : (uint32_t)(tree->chains.size / sizeof(ChainLink));
}

uint32_t inlined_node(CallTree *tree, uint32_t node, uint32_t chain)
{
    if (chain == NO_CHAIN || !tree->paths.nodes[node].parent)
        return node;
    ChainLink link = ((const ChainLink *)(void *)tree->chains.bytes)[chain - 1];
    uint32_t outer = inlined_node(tree, node, link.outer), found = tree_find(tree, outer, link.location);
    const Node *around = &tree->paths.nodes[outer];
    if (found)
        return found;
    if (around->location != OTHER && around->depth < tree->max_depth && tree->paths.count - 1 - tree->roots < tree->max_nodes)
        found = tree_child(tree, outer, link.location, 0);
    if (!found)
        tree->notices[INLINED_FOLDED] = 1;
    return found ? found : outer;
}

bool track_push_from(CallTree *tree, Track *track, uint32_t chain, uint32_t location)
{
    ptrdiff_t depth = track_depth(track);
    uint32_t own = track->top->node;
    track_end_slice(tree, track);
    track->top->node = inlined_node(tree, own, chain);
    bool pushed = track_push(tree, track, location, 0);
    track->stack[depth].node = own;
    if (pushed)
        track->top->chain = chain;
    return pushed;
}
