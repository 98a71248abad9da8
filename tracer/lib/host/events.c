/* A virtual machine's events, its threads, and the events of the whole recording. */
#include "lib/host/host.h"

/* Charges the current thread up to an event, and returns it. Returns NULL if the event is to be skipped. */
static Track *charged(gp_recorder *gp, int64_t now)
{
    Track *track = gp ? &gp->current->track : NULL;
    if (!host_time(gp, track, &now))
        return NULL;
    track_stamp(&gp->recorder.tree, track, now, true);
    return track;
}

static uint32_t checked_name(gp_recorder *gp, uint32_t name)
{
    return host_check(gp, name >= UNKNOWN && name < gp->recorder.tree.names.count, "a name is not from gp_name") ? name : UNKNOWN;
}

/* The usual event has no timeline, no sites and a clock that moves forward. This charges such an event's time. */
HOT bool charge_plainly(gp_recorder *gp, Track *track, int64_t now)
{
    if (unlikely(track->state != EXPLICIT_TIME || now < track->last || now >= gp->plain_until))
        return false;
    track_work_until(&gp->recorder.tree, track, gp->clock.value = track->latest[OWN_EVENT] = now);
    return true;
}

NOINLINE void enter_slow(gp_recorder *gp, uint32_t name, int64_t now)
{
    Track *track = charged(gp, now);
    if (track)
        track_enter(&gp->recorder.tree, track, checked_name(gp, name));
}

void gp_enter(gp_recorder *gp, uint32_t name, int64_t now)
{
    if (unlikely(!gp))
        return;
    Track *track = &gp->current->track;
    uint32_t node = tree_find(&gp->recorder.tree, track->top->node, name);
    if (likely(node && name >= UNKNOWN && track->top != track->limit && charge_plainly(gp, track, now)))
        track_push_node(&gp->recorder.tree, track, node, name, 0);
    else
        enter_slow(gp, name, now);
}

NOINLINE void exit_slow(gp_recorder *gp, int64_t now)
{
    Track *track = charged(gp, now);
    if (track)
        host_check(gp, track_exit(&gp->recorder.tree, track), "gp_exit came with no open frame");
}

void gp_exit(gp_recorder *gp, int64_t now)
{
    if (unlikely(!gp))
        return;
    Track *track = &gp->current->track;
    if (likely(!track->top->tag && !track->lost && charge_plainly(gp, track, now)))
        track_pop_frame(&gp->recorder.tree, track);
    else
        exit_slow(gp, now);
}

void gp_tail_call(gp_recorder *gp, uint32_t name, int64_t now)
{
    Track *track = charged(gp, now);
    if (track)
        track_tail_call(&gp->recorder.tree, track, checked_name(gp, name));
}

void gp_reenter(gp_recorder *gp, uint32_t name, int64_t now)
{
    Track *track = charged(gp, now);
    if (track)
        track->lost += !track_push_resumed(&gp->recorder.tree, track, checked_name(gp, name), 0);
}

uint32_t gp_depth(gp_recorder *gp)
{
    return gp ? (uint32_t)track_depth(&gp->current->track) + gp->current->track.lost : 0;
}

void gp_unwind(gp_recorder *gp, uint32_t depth, int64_t now)
{
    Track *track = charged(gp, now);
    if (track)
        track_unwind_to(&gp->recorder.tree, track, (ptrdiff_t)LESSER(depth, INT32_MAX));
}

void gp_at(gp_recorder *gp, uint32_t site, int64_t now)
{
    if (!gp || !host_check(gp, site < gp->recorder.tree.site_names.count, "a site is not from gp_site"))
        return;
    Cpu *cpu = &gp->tracker.cpu;
    Track *track = cpu->stack ? NULL : charged(gp, now);
    if (cpu->stack && host_time(gp, cpu, &now)) {
        cpu->time = now;
        track = cpu_running(cpu)->track;
    }
    if (track)
        sites_at(&gp->recorder.tree, track, site, true);
}

void gp_count(gp_recorder *gp, uint32_t counter, int64_t amount)
{
    if (gp && host_check(gp, counter < gp->recorder.tree.counter_names.count, "a counter is not from gp_counter")
        && host_check(gp, amount >= 0, "an amount is negative")) {
        const Stack *stack = gp->tracker.cpu.stack;
        track_count(&gp->recorder.tree, stack ? stack->track : &gp->current->track, counter, amount);
    }
}

static void set_state(gp_recorder *gp, int64_t now, unsigned bit, bool on)
{
    Track *track = charged(gp, now);
    if (track)
        track_set_state(&gp->recorder.tree, track, bit, on);
}

void gp_sleep(gp_recorder *gp, int64_t now)
{
    set_state(gp, now, ASLEEP, true);
}

void gp_wake(gp_recorder *gp, int64_t now)
{
    set_state(gp, now, ASLEEP, false);
}

static HostThread *thread_at(const gp_recorder *gp, uint32_t number)
{
    return number < gp->threads.size / sizeof(HostThread *) ? ((HostThread **)(void *)gp->threads.bytes)[number] : NULL;
}

/* Returns NULL, and counts that, unless the number is of a thread that the host has and that has not ended. */
static HostThread *checked_thread(gp_recorder *gp, uint32_t number)
{
    HostThread *thread = gp ? thread_at(gp, number) : NULL;
    return host_check(gp, thread && thread->track.stack && !thread->is_cpu, "a thread is not from gp_thread") ? thread : NULL;
}

HostThread *host_add_thread(gp_recorder *gp, uint32_t name, bool is_lazy, Track *tree_owner)
{
    HostThread *thread = gp->first_free ? thread_at(gp, gp->first_free) : lib_calloc(1, sizeof *thread);
    if (thread && !gp->first_free) {
        thread->number = (uint32_t)(gp->threads.size / sizeof thread);
        gp->threads.failed = false;
        buffer_add(&gp->threads, &thread, sizeof thread);
        if (gp->threads.failed) {
            lib_free(thread);
            thread = NULL;
        }
    }
    if (thread && recorder_add_track(&gp->recorder, &thread->track, name, is_lazy, tree_owner)) {
        gp->first_free = thread->next_free;
        return thread;
    }
    gp->recorder.tree.notices[OWN_ERRORS]++;
    return NULL;
}

uint32_t gp_thread(gp_recorder *gp, const char *name)
{
    HostThread *thread = gp ? host_add_thread(gp, gp_name(gp, name), false, NULL) : NULL;
    return thread ? thread->number : UINT32_MAX;
}

uint32_t gp_coroutine(gp_recorder *gp, uint32_t number)
{
    HostThread *thread = checked_thread(gp, number);
    Track *owner = !thread ? NULL : thread->track.tree_owner ? thread->track.tree_owner : &thread->track;
    thread = owner ? host_add_thread(gp, owner->name, true, owner) : NULL;
    return thread ? thread->number : UINT32_MAX;
}

void gp_end_coroutine(gp_recorder *gp, uint32_t number)
{
    HostThread *thread = checked_thread(gp, number);
    if (!thread || !host_check(gp, thread->track.tree_owner && thread != gp->current, "only a paused coroutine can end"))
        return;
    track_unwind(&gp->recorder.tree, &thread->track, 0);
    recorder_remove_track(&gp->recorder, &thread->track);
    track_close(&thread->track);
    *thread = (HostThread){.number = number, .next_free = gp->first_free};
    gp->first_free = number;
}

uint32_t gp_switch_to(gp_recorder *gp, uint32_t number, int64_t now)
{
    uint32_t left = gp ? gp->current->number : 0;
    HostThread *next = checked_thread(gp, number);
    if (next) {
        if (next != gp->current)
            set_state(gp, now, PAUSED, true);
        gp->current = next;
        set_state(gp, now, PAUSED, false);
    }
    return left;
}

void gp_mark(gp_recorder *gp, const char *name, int64_t now)
{
    if (host_check(gp, name, "a name is NULL") && gp->recorder.tree.running && host_time(gp, NULL, &now))
        recorder_mark(&gp->recorder, c_string(name), (Moment){now, true});
}

/* Unless the recorder is in the state for an event, its time is not looked at. */
#define SHARED_EVENT_OF(name, applies) \
    void gp_##name(gp_recorder *gp, int64_t now) \
    { \
        if (gp && applies && host_time(gp, NULL, &now)) \
            recorder_##name(&gp->recorder, (Moment){now, true}); \
    }

SHARED_EVENT_OF(vsync, gp->recorder.tree.running)
SHARED_EVENT_OF(exit_all, true)
SHARED_EVENT_OF(stop, gp->recorder.tree.running)
SHARED_EVENT_OF(start, !gp->recorder.tree.running)
