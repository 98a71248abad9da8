#include "lib/inlined.h"
#include "lib/sites.h"

#define FIRST_FRAMES 8
/* Under <deeper>, calls nest this far before they start again directly under it. */
#define DEEP_LEVELS 32

bool tree_open(CallTree *self, uint32_t max_depth, uint32_t max_nodes)
{
    if (!trie_open(&self->paths, sizeof(Node)) || !trie_open(&self->sites, sizeof(SiteEntry))
        || !trie_open(&self->tallies, sizeof(Tally)))
        return false;
    self->max_depth = max_depth;
    self->max_nodes = max_nodes;
    self->running = true;
    self->first_event = NEVER;
    tree_empty(self);
    return true;
}

void tree_close(CallTree *self)
{
    trie_close(&self->paths);
    trie_close(&self->sites);
    trie_close(&self->tallies);
    catalog_close(&self->counter_names);
    buffer_free(&self->chains);
    log_close(&self->log);
    catalog_close(&self->names);
    catalog_close(&self->site_names);
    buffer_free(&self->site_has_line);
}

void tree_empty(CallTree *self)
{
    trie_empty(&self->paths, sizeof(Node));
    trie_empty(&self->sites, sizeof(SiteEntry));
    trie_empty(&self->tallies, sizeof(Tally));
    memset(self->counted, 0, sizeof self->counted);
    for (Span *span = self->spans; span < self->spans + MOST_SPANS; span++)
        *span = (Span){.name = span->name, .begun = NEVER};
    self->paths.nodes[0].location = UNRECORDED;
    self->roots = self->site_rows = 0;
    self->has_deep_nodes = false;
    self->epoch++;
    memset(self->notices, 0, sizeof self->notices);
    memset(self->examples, 0, sizeof self->examples);
    log_empty(&self->log);
}

static uint32_t find_or_add(CallTree *self, uint32_t parent, uint32_t location)
{
    uint32_t number = parent ? tree_find(self, parent, location) : 0;
    if (!number && (number = trie_add(&self->paths, sizeof(Node), parent, location))) {
        Node *node = &self->paths.nodes[number];
        node->min_time = node->max_time = -1;
        node->depth = parent ? self->paths.nodes[parent].depth + 1 : 0;
    }
    return number;
}

uint32_t tree_child(CallTree *self, uint32_t parent, uint32_t location, int64_t calls)
{
    const Node *nodes = self->paths.nodes;
    bool in_other = nodes[parent].location == OTHER;
    if (parent && !in_other && nodes[parent].depth == self->max_depth) {
        self->has_deep_nodes = true;
        parent = find_or_add(self, parent, DEEPER);
    } else if (!in_other && nodes[parent].depth > self->max_depth) {
        uint32_t outer = parent;
        for (; nodes[outer].location != DEEPER; outer = nodes[outer].parent)
            if (nodes[outer].location == location)
                return outer;
        parent = nodes[parent].depth - nodes[outer].depth < DEEP_LEVELS ? parent : outer;
    }
    uint32_t node = tree_find(self, parent, location);
    if (node || !parent)
        return node;
    if (!in_other && self->paths.count - 1 - self->roots < self->max_nodes && location != TABLE_FULL)
        return find_or_add(self, parent, location);
    if (calls) {
        tree_notice(self, NODES_FOLDED, location);
        self->notices[NODES_FOLDED] += calls - 1;
    }
    return in_other ? parent : find_or_add(self, parent, OTHER);
}

void track_add_root(CallTree *tree, Track *self)
{
    Track *owner = self->tree_owner;
    if (owner && !owner->stack->node)
        track_add_root(tree, owner);
    uint32_t root = owner ? owner->stack->node : find_or_add(tree, 0, self->name);
    self->tree_number = owner ? owner->tree_number : tree->roots;
    tree->roots += root && !owner;
    self->has_root = true;
    for (Frame *frame = self->stack; frame <= self->top; frame++)
        frame->node = root;
}

bool track_open(CallTree *tree, Track *self, uint32_t name, bool is_lazy, Track *tree_owner)
{
    Frame *stack = lib_realloc(NULL, FIRST_FRAMES * sizeof(Frame));
    if (!stack)
        return false;
    *stack = (Frame){0, UNRECORDED, NEVER, ROOT_TAG, NO_CHAIN};
    *self = (Track){
        .top = stack, .stack = stack, .limit = stack + FIRST_FRAMES - 1,
        .state = FRESH | (tree->running ? 0 : STOPPED), .is_lazy = is_lazy || tree_owner,
        .name = name, .logged_until = NEVER, .tree_owner = tree_owner, .latest = {NEVER, NEVER}, .stack_bytes = -1,
    };
    if (!self->is_lazy)
        track_add_root(tree, self);
    return true;
}

void track_rename(CallTree *tree, Track *self, uint32_t name)
{
    self->name = name;
    if (self->stack->node)
        tree->paths.nodes[self->stack->node].location = name;
}

void track_close(Track *self)
{
    lib_free(self->stack);
    lib_free(self->site_states);
    lib_free(self->counts);
}

void track_step_back(CallTree *tree, Track *self, int64_t now, int kind)
{
    tree_notice(tree, CLOCK_STEPPED_BACK, self->top->location);
    if (now >= self->latest[kind]) { /* It is only late: the other kind of event has passed it. */
        tree->late = self;
        tree->late_time = now;
        return;
    }
    self->offset += self->last - now;
    tree->offset = GREATER(tree->offset, self->offset);
    self->last = self->latest[OWN_EVENT] = self->latest[SHARED_EVENT] = now;
    tree->late = NULL;
}

void track_skip_to(CallTree *tree, Track *self, int64_t now)
{
    /* A switch that came late goes on from where the other thread really stopped. */
    if (tree->late && tree->late_time == now && tree->late->state & PAUSED)
        now = GREATER(now, tree->late->last);
    track_end_slice(tree, self);
    if (!(self->state & FRESH))
        tree->offset = GREATER(tree->offset, self->last + self->offset - now);
    self->state &= ~FRESH;
    self->last = now;
    self->offset = tree->offset;
    self->slice_start = now + self->offset;
    if (tree->first_event == NEVER)
        tree->first_event = self->slice_start;
}

static bool grow_stack(Track *self)
{
    ptrdiff_t frames = self->limit - self->stack + 1;
    if (self->lost || (self->site_states && !sites_make_room(self, 2 * frames)))
        return false;
    Frame *stack = lib_realloc(self->stack, 2 * (size_t)frames * sizeof *stack);
    if (!stack)
        return false;
    self->stack = stack;
    self->top = stack + frames - 1;
    self->limit = stack + 2 * frames - 1;
    return true;
}

bool track_push_slow(CallTree *tree, Track *self, uint32_t location, uint64_t tag, bool counted)
{
    bool recorded = tree->running && location != UNRECORDED;
    if (self->top == self->limit && !grow_stack(self)) {
        tree->notices[CALLS_LOST] += recorded && counted;
        return false;
    }
    track_end_slice(tree, self);
    uint32_t node = 0;
    if (recorded) {
        if (!self->top->node)
            track_add_root(tree, self);
        node = tree_child(tree, self->top->node, location, counted);
        tree->notices[CALLS_LOST] += !node && counted;
    }
    if (node && counted) {
        track_push_node(tree, self, node, location, tag);
    } else {
        Frame frame = {node ? node : self->top->node, counted ? UNRECORDED : location, NEVER, tag, NO_CHAIN};
        *++self->top = frame;
    }
    if (self->state & SITED)
        sites_enter(tree, self, track_depth(self));
    return true;
}

void track_unwind(CallTree *tree, Track *self, ptrdiff_t depth)
{
    track_end_slice(tree, self);
    while (track_depth(self) > depth)
        track_pop(tree, self);
}

void track_abandon(CallTree *tree, Track *self, ptrdiff_t depth)
{
    for (const Frame *frame = self->top; frame > self->stack + depth; frame--)
        if (frame->location != UNRECORDED)
            tree_notice(tree, FRAMES_LEFT_OPEN, frame->location);
    track_unwind(tree, self, depth);
}

void track_interrupt_call(CallTree *tree, Track *self, Frame *frame)
{
    Node *node = &tree->paths.nodes[frame->node];
    if (frame->start != NEVER)
        node->max_time = GREATER(node->max_time, self->elapsed - frame->start);
    frame->start = NEVER;
}

ptrdiff_t track_find(const Track *self, uint64_t tag)
{
    ptrdiff_t depth = track_depth(self);
    while (depth && self->stack[depth].tag != tag)
        depth--;
    return depth;
}

void track_reset_nodes(CallTree *tree, Track *self, bool forget_frames)
{
    for (Frame *frame = self->stack; frame <= self->top; frame++)
        *frame = (Frame){0, forget_frames ? UNRECORDED : frame->location, NEVER, frame->tag, frame->chain};
    self->slice_start = self->last + self->offset;
    self->called = false;
    self->latest_sample = self->peak_node = 0;
    self->stack_bytes = -1;
    self->logged_until = NEVER;
    if (self->state & SITED)
        sites_forget(self);
    if (self->has_root)
        track_add_root(tree, self);
    track_relink(tree, self);
}

void track_relink(CallTree *tree, Track *self)
{
    track_end_slice(tree, self);
    if (self->state & SITED)
        sites_suspend(tree, self, 0);
    for (Frame *frame = self->stack + 1; frame <= self->top; frame++) {
        if (frame->location != UNRECORDED && !self->stack->node)
            track_add_root(tree, self);
        uint32_t above = inlined_node(tree, frame[-1].node, frame->chain);
        uint32_t node = frame->location == UNRECORDED ? 0 : tree_child(tree, above, frame->location, false);
        frame->node = node ? node : above;
    }
    if (self->state & SITED)
        sites_restore(tree, self, 0);
}

void track_slice_events(const Track *self, int64_t more, Staged *out)
{
    slice_events(self, self->top->node, self->last + self->offset + more, out);
}

void track_log_slice(CallTree *tree, Track *self)
{
    track_log_node(tree, self, self->top->node, self->last);
}
