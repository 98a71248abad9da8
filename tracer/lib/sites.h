/* The accounting of sites: the lines, addresses and instructions inside a routine.
 *
 * The entries form a second tree of four levels: track > routine > site > callee. Under recursion,
 * only the innermost activation of a routine adds to the time of the calls from its sites.
 */
#pragma once
#include "lib/counters.h"

#define MOST_SITES 1000000

/* Site numbers with a fixed meaning. */
enum { NO_SITE, SITE_TABLE_FULL };

enum { TRACK_ENTRY, ROUTINE_ENTRY, SITE_ENTRY, CALLEE_ENTRY };

typedef struct SiteEntry {
    uint32_t parent, key;  /* The key is a tree's number, a location or a site's number. */
    int64_t hits, time;    /* A site has its self time, and a callee its calls and their total time. */
    int64_t lineless_time; /* This is the part of a callee's time that no line further in has. */
    uint32_t active_depth; /* A routine's has the depth of the activation whose calls are timed, or 0. */
    uint32_t row;          /* A capture has a site or a callee under this number. */
    uint8_t level;
} SiteEntry;

/* What an open frame has to do with sites. An entry is 0 where there is none. */
typedef struct SiteState {
    uint32_t number;              /* The frame is at this site. */
    bool has_line;                /* That site has a line. */
    uint32_t routine, site, call; /* These are entries. `call` is that of the frame's open callee. */
    uint32_t lineless;            /* This entry gets the frame's self time too, while it is at no line. */
    uint32_t outer;               /* This is the depth of the activation that the frame has interrupted. */
    int64_t since;                /* This is `elapsed` when `call` last got its time, or NEVER if interrupted. */
} SiteState;

INTERNAL bool sites_make_room(Track *, ptrdiff_t frames);
/* These two go around a change to the frames above `depth`, or to that frame's site. */
INTERNAL void sites_suspend(CallTree *, Track *, ptrdiff_t depth);
INTERNAL void sites_restore(CallTree *, Track *, ptrdiff_t depth);
/* Drops a track's references to the entries, after those were emptied. */
INTERNAL void sites_forget(Track *);
/* Moves `elapsed` by `more`, and gives the entries all the time up to there. */
INTERNAL void sites_settle(CallTree *, Track *, int64_t more);

/* These return an entry, which they make on first use. They return 0 past the cap. */
INTERNAL uint32_t sites_root(CallTree *, Track *);
INTERNAL uint32_t sites_child(CallTree *, uint32_t parent, uint32_t key);
/* Returns the entry of a site in the frame at `depth`, or 0 if that frame is not recorded. */
INTERNAL uint32_t sites_entry(CallTree *, Track *, ptrdiff_t depth, uint32_t number);
/* Puts the frame at `depth` at a site. The track must have been charged. */
INTERNAL void sites_at_slow(CallTree *, Track *, ptrdiff_t depth, uint32_t number, bool hit);

HOT uint32_t sites_find(const CallTree *tree, uint32_t parent, uint32_t key)
{
    return *trie_slot(&tree->sites, sizeof(SiteEntry), parent, key);
}

HOT bool site_has_line(const CallTree *tree, uint32_t number)
{
    return tree->site_has_line.bytes[number];
}

HOT uint32_t sites_number(const Track *track, ptrdiff_t depth)
{
    return track->state & SITED ? track->site_states[depth].number : NO_SITE;
}

HOT void sites_charge(SiteEntry *entries, Track *track, const SiteState *top)
{
    int64_t passed = track->elapsed - track->site_since;
    if (!passed)
        return;
    track->site_since = track->elapsed;
    entries[top->site].time += passed;
    if (!top->has_line)
        entries[top->lineless].lineless_time += passed;
}

HOT void sites_begin_call(const Track *track, SiteState *caller)
{
    if (unlikely(track->counts) && caller->since == NEVER)
        counts_to_call(track->counts, caller->call, -1);
    caller->since = track->elapsed;
}

HOT void sites_end_call(SiteEntry *entries, const Track *track, SiteState *caller)
{
    if (caller->since == NEVER)
        return;
    entries[caller->call].time += track->elapsed - caller->since;
    if (unlikely(track->counts))
        counts_to_call(track->counts, caller->call, 1);
    caller->since = NEVER;
}

/* Does the work of `sites_enter`, once the caller is charged and the entries are known. */
HOT void sites_open(SiteEntry *entries, Track *track, SiteState *top, uint32_t call, uint32_t routine, bool called)
{
    SiteState *caller = top - 1;
    if ((caller->call = call)) {
        sites_begin_call(track, caller);
        entries[call].hits += called;
    }
    uint32_t outer = routine ? entries[routine].active_depth : 0;
    uint32_t lineless = caller->has_line ? call : caller->lineless;
    *top = (SiteState){.routine = routine, .lineless = lineless, .outer = outer, .since = NEVER};
    if (outer) {
        sites_end_call(entries, track, &track->site_states[outer]);
        entries[routine].active_depth = 0;
    }
}

HOT void sites_close(SiteEntry *entries, Track *track, SiteState *top)
{
    sites_charge(entries, track, top);
    if (top->routine)
        entries[top->routine].active_depth = top->outer;
    if (top->outer)
        sites_begin_call(track, &track->site_states[top->outer]);
    sites_end_call(entries, track, top - 1);
    top[-1].call = 0;
}

/* Puts the innermost frame at a site whose entry is known. */
HOT void sites_move(CallTree *tree, Track *track, SiteState *top, ptrdiff_t depth, uint32_t number, uint32_t entry)
{
    sites_charge(tree->sites.entries, track, top);
    top->number = number;
    top->has_line = site_has_line(tree, number);
    top->site = entry;
    if (entry)
        tree->sites.entries[top->routine].active_depth = (uint32_t)depth;
}

HOT void sites_at(CallTree *tree, Track *track, uint32_t number, bool hit)
{
    ptrdiff_t depth = track_depth(track);
    SiteState *top = depth && track->state & SITED ? &track->site_states[depth] : NULL;
    uint32_t entry = top && top->routine ? sites_find(tree, top->routine, number) : 0;
    if (unlikely(!entry)) {
        sites_at_slow(tree, track, depth, number, hit);
        return;
    }
    sites_move(tree, track, top, depth, number, entry);
    tree->sites.entries[entry].hits += hit && tree->running;
}
