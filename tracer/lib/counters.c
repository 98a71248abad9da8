#include "lib/sites.h"

#define MOST_COUNTED ((int64_t)1 << 62)

uint32_t counter_number(CallTree *tree, String name)
{
    Buffer json = {0};
    json_text(&json, "", name);
    uint32_t number = json.failed ? NOT_LISTED : catalog_number(&tree->counter_names, (String){json.bytes, json.size}, MOST_COUNTERS);
    buffer_free(&json);
    return number == NOT_LISTED ? NO_COUNTER : number;
}

Tally *tally_of(CallTree *tree, uint32_t owner, uint32_t key)
{
    uint32_t row = *trie_slot(&tree->tallies, sizeof(Tally), owner, key);
    row = row ? row : trie_add(&tree->tallies, sizeof(Tally), owner, key);
    tree->notices[OWN_ERRORS] += !row;
    return row ? (Tally *)tree->tallies.rows + row : NULL;
}

static void count_at_sites(CallTree *tree, Track *track, uint32_t entry, bool has_line, uint32_t counter, int64_t amount)
{
    if (!track->counts && !(track->counts = lib_calloc(1, sizeof(Counts)))) {
        tree->notices[OWN_ERRORS]++;
        return;
    }
    track->counts->tree = tree;
    track->counts->totals[counter] += amount;
    Tally *tally = entry ? tally_of(tree, entry, SITE_COUNTER + counter) : NULL;
    if (tally)
        tally->amount += amount;
    uint32_t lineless = has_line ? 0 : track->site_states[track_depth(track)].lineless;
    if (lineless && (tally = tally_of(tree, lineless, SITE_COUNTER + counter)))
        tally->lineless += amount;
}

/* What is counted outside all calls goes here. Returns 0 if there is no memory. */
static uint32_t top_level_node(CallTree *tree, Track *track)
{
    uint32_t name = catalog_number(&tree->names, c_string(FIXED_NAME("<top level>")), NOT_LISTED);
    if (!track->stack->node)
        track_add_root(tree, track);
    return name == NOT_LISTED ? 0 : tree_child(tree, track->stack->node, name, 0);
}

void counter_add(CallTree *tree, Track *track, uint32_t node, uint32_t entry, bool has_line, uint32_t counter, int64_t amount)
{
    if (!tree->running || !amount)
        return;
    if (amount > MOST_COUNTED - tree->counted[counter]) {
        tree->notices[COUNTS_TOO_LARGE]++;
        return;
    }
    if (!tree->paths.nodes[node].parent && !(node = top_level_node(tree, track))) {
        tree->notices[OWN_ERRORS]++;
        return;
    }
    tree->counted[counter] += amount;
    Tally *tally = tally_of(tree, node, NODE_COUNTER + counter);
    if (tally)
        tally->amount += amount;
    if (tally && track->state & SITED)
        count_at_sites(tree, track, entry, has_line, counter, amount);
}

void track_count(CallTree *tree, Track *track, uint32_t counter, int64_t amount)
{
    const SiteState *top = track->state & SITED ? &track->site_states[track_depth(track)] : NULL;
    counter_add(tree, track, track->top->node, top ? top->site : 0, top && top->has_line, counter, amount);
}

void counts_to_call(const Counts *counts, uint32_t entry, int sign)
{
    for (uint32_t counter = 0; entry && counter < counts->tree->counter_names.count; counter++) {
        Tally *tally = counts->totals[counter] ? tally_of(counts->tree, entry, SITE_COUNTER + counter) : NULL;
        if (tally) /* While many calls are under way this may wrap, and it comes back as they end. */
            tally->amount = (int64_t)((uint64_t)tally->amount + (uint64_t)(sign * counts->totals[counter]));
    }
}

void counts_to_open_calls(const Track *track, int sign)
{
    for (ptrdiff_t depth = 0; track->counts && depth < track_depth(track); depth++)
        if (track->site_states[depth].since != NEVER)
            counts_to_call(track->counts, track->site_states[depth].call, sign);
}
