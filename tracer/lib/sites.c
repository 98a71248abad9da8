#include "lib/sites.h"

bool sites_make_room(Track *self, ptrdiff_t frames)
{
    SiteState *states = lib_realloc(self->site_states, (size_t)frames * sizeof *states);
    if (states)
        self->site_states = states;
    return states;
}

static bool begin_sites(Track *self)
{
    if (self->state & SITED)
        return true;
    if (!sites_make_room(self, self->limit - self->stack + 1))
        return false;
    memset(self->site_states, 0, (size_t)(track_depth(self) + 1) * sizeof(SiteState));
    sites_forget(self);
    self->state |= SITED;
    return true;
}

/* Returns 0 for a frame that is not recorded under its own name. */
static uint32_t routine_of(const CallTree *tree, const Track *self, ptrdiff_t depth)
{
    const Frame *frame = &self->stack[depth];
    const Node *node = &tree->paths.nodes[frame->node];
    return node->parent && node->location == frame->location && node->location > OTHER ? node->location : 0;
}

static uint32_t add_entry(CallTree *tree, uint32_t parent, uint32_t key)
{
    bool full = tree->sites.count > LESSER(tree->max_nodes, MOST_SITES);
    uint32_t number = full ? 0 : trie_add(&tree->sites, sizeof(SiteEntry), parent, key);
    if (number && parent) {
        SiteEntry *entry = &tree->sites.entries[number];
        entry->level = (uint8_t)(tree->sites.entries[parent].level + 1);
        entry->row = entry->level >= SITE_ENTRY ? tree->site_rows++ : 0;
    }
    return number;
}

uint32_t sites_root(CallTree *tree, Track *self)
{
    if (!begin_sites(self))
        return 0;
    SiteState *root = self->site_states;
    return root->routine ? root->routine : (root->routine = add_entry(tree, 0, self->tree_number));
}

uint32_t sites_child(CallTree *tree, uint32_t parent, uint32_t key)
{
    uint32_t found = parent ? sites_find(tree, parent, key) : 0;
    return found || !parent ? found : add_entry(tree, parent, key);
}

uint32_t sites_entry(CallTree *tree, Track *self, ptrdiff_t depth, uint32_t number)
{
    uint32_t location = routine_of(tree, self, depth);
    uint32_t root = location && number != SITE_TABLE_FULL ? sites_root(tree, self) : 0;
    if (!root)
        return 0;
    SiteState *state = &self->site_states[depth];
    if (!state->routine)
        state->routine = sites_child(tree, root, location);
    return sites_child(tree, state->routine, number);
}

static void open_state(CallTree *tree, Track *self, ptrdiff_t depth, bool called)
{
    SiteState *caller = &self->site_states[depth - 1];
    const Frame *frame = &self->stack[depth];
    uint32_t location = routine_of(tree, self, depth), call = 0, routine = 0;
    sites_charge(tree->sites.entries, self, caller);
    if (caller->site && (location || frame->node != frame[-1].node)
        && !(call = sites_child(tree, caller->site, tree->paths.nodes[frame->node].location)) && called)
        tree_notice(tree, SITES_FOLDED, frame[-1].location);
    if (location && self->site_states->routine)
        routine = sites_find(tree, self->site_states->routine, location);
    sites_open(tree->sites.entries, self, caller + 1, call, routine, called);
}

void sites_enter(CallTree *tree, Track *self, ptrdiff_t depth)
{
    open_state(tree, self, depth, self->stack[depth].start != NEVER);
}

void sites_leave(CallTree *tree, Track *self, ptrdiff_t depth)
{
    sites_close(tree->sites.entries, self, &self->site_states[depth]);
}

static void set_site(CallTree *tree, Track *self, ptrdiff_t depth, uint32_t number)
{
    uint32_t entry = number == NO_SITE ? 0 : sites_entry(tree, self, depth, number);
    sites_move(tree, self, &self->site_states[depth], depth, number, entry);
}

void sites_suspend(CallTree *tree, Track *self, ptrdiff_t depth)
{
    for (ptrdiff_t each = track_depth(self); each > depth; each--)
        sites_leave(tree, self, each);
}

void sites_restore(CallTree *tree, Track *self, ptrdiff_t depth)
{
    while (++depth <= track_depth(self)) {
        uint32_t number = self->site_states[depth].number;
        open_state(tree, self, depth, false);
        set_site(tree, self, depth, number);
    }
}

void sites_forget(Track *self)
{
    for (SiteState *state = self->site_states; state <= self->site_states + track_depth(self); state++)
        *state = (SiteState){.number = state->number, .has_line = state->has_line, .since = NEVER};
    self->site_since = self->elapsed;
    lib_free(self->counts);
    self->counts = NULL;
}

void sites_at_slow(CallTree *tree, Track *self, ptrdiff_t depth, uint32_t number, bool hit)
{
    hit = hit && tree->running;
    if (!depth || !begin_sites(self)) {
        tree->notices[depth ? OWN_ERRORS : SITES_OUTSIDE] += hit;
        return;
    }
    sites_suspend(tree, self, depth);
    set_site(tree, self, depth, number);
    uint32_t entry = self->site_states[depth].site;
    if (entry)
        tree->sites.entries[entry].hits += hit;
    else if (hit && number != NO_SITE && routine_of(tree, self, depth))
        tree_notice(tree, SITES_FOLDED, self->stack[depth].location);
    sites_restore(tree, self, depth);
}

void sites_settle(CallTree *tree, Track *self, int64_t more)
{
    SiteState *top = self->site_states + track_depth(self);
    self->elapsed += more;
    sites_charge(tree->sites.entries, self, top);
    for (SiteState *caller = self->site_states; caller < top; caller++)
        if (caller->call && caller->since != NEVER) {
            sites_end_call(tree->sites.entries, self, caller);
            sites_begin_call(self, caller);
        }
}
