/* A guest CPU's events, and the routines and interrupts that the host has named. */
#include "lib/host/host.h"

#include <stdio.h>

typedef struct {
    uint32_t name;
    Track *first; /* A handler that interrupts itself gets a second track, which fills this one's tree. */
} InterruptThread;

static int compare_symbols(const void *first, const void *second)
{
    const Symbol *a = first, *b = second;
    return a->bank != b->bank ? (a->bank > b->bank) - (a->bank < b->bank) : (a->start > b->start) - (a->start < b->start);
}

static const Symbol *symbol_around(const gp_recorder *gp, uint64_t address, int64_t bank)
{
    const Symbol *symbols = (const Symbol *)(void *)gp->symbols.bytes, wanted = {address, 0, bank, 0};
    size_t low = 0, high = gp->symbols.size / sizeof *symbols;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_symbols(&symbols[middle], &wanted) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low-- && symbols[low].bank == bank && address < symbols[low].end)
        return &symbols[low];
    return bank == NO_BANK ? NULL : symbol_around(gp, address, NO_BANK);
}

/* Returns NULL, and counts that, if there is no memory. */
static const Destination *destination(gp_recorder *gp, uint64_t address, bool is_called)
{
    int64_t bank = tracker_bank(&gp->tracker, address = LESSER(address, NOWHERE - 1));
    Destination *to = table_get(&gp->tracker.destinations, address, (uint64_t)bank);
    if (likely(to && (!is_called || to->callee != UNRECORDED)))
        return to;
    const Symbol *symbol = symbol_around(gp, address, bank);
    const char *name = symbol ? gp->symbol_names.bytes + symbol->name : NULL;
    Routine function = {0, 0, 0};
    if (symbol)
        function = (Routine){symbol->start, symbol->end, host_name(gp, name, NULL, 0, symbol->start, bank)};
    if (!(to = tracker_learn(&gp->tracker, address, bank, function, !to)))
        gp->recorder.tree.notices[OWN_ERRORS]++;
    else if (is_called)
        to->callee = host_name(gp, name, NULL, 0, address, bank);
    return to;
}

static Track *add_cpu_track(gp_recorder *gp, uint32_t name, Track *tree_owner)
{
    HostThread *thread = host_add_thread(gp, name, false, tree_owner);
    if (thread)
        thread->is_cpu = true;
    return thread ? &thread->track : NULL;
}

static Stack *task_named(gp_recorder *gp, const char *name)
{
    Cpu *cpu = &gp->tracker.cpu;
    uint32_t number = gp_name(gp, name);
    for (Stack *stack = cpu->stacks; stack; stack = stack->next)
        if (!stack->is_handler && stack->track->name == number)
            return stack;
    Track *track = add_cpu_track(gp, number, NULL);
    return track ? cpu_add_task(cpu, track, (Routine){0, 0, gp_name(gp, "<outside>")}) : NULL;
}

NOINLINE bool start_cpu(gp_recorder *gp, int64_t now)
{
    Cpu *cpu = &gp->tracker.cpu;
    if (gp->symbols.size)
        qsort(gp->symbols.bytes, gp->symbols.size / sizeof(Symbol), sizeof(Symbol), compare_symbols);
    if (!task_named(gp, "Main"))
        return false;
    cpu->explicit_time = true;
    cpu->time = now;
    const Track *track = cpu_running(cpu)->track;
    /* Another event, such as gp_at, may have come after the time from which the CPU has run. */
    if (gp->recorder.tree.running)
        gp->recorder.tree.first_event = LESSER(gp->recorder.tree.first_event, track->slice_start);
    return true;
}

/* Returns the CPU at the time of an event, or NULL if the event is to be skipped. */
static Cpu *cpu_at(gp_recorder *gp, int64_t now, bool starts_now)
{
    Cpu *cpu = gp ? &gp->tracker.cpu : NULL;
    if (!host_time(gp, cpu, &now)
        || (unlikely(!cpu->stack) && !start_cpu(gp, starts_now || gp->is_wall_time ? now : LESSER(now, 0))))
        return NULL;
    cpu->time = now;
    return cpu;
}

static int64_t bank_of(int32_t bank)
{
    return bank < 0 ? NO_BANK : bank;
}

void gp_routine(gp_recorder *gp, uint64_t start, uint64_t end, int32_t bank, const char *name)
{
    if (!gp || !host_check(gp, start < end && name && !gp->tracker.cpu.stack, "a routine is empty, or came after the CPU began"))
        return;
    Symbol symbol = {start, end, bank_of(bank), gp->symbol_names.size};
    buffer_add(&gp->symbol_names, name, strlen(name) + 1);
    gp->symbols.failed |= gp->symbol_names.failed;
    buffer_add(&gp->symbols, &symbol, sizeof symbol);
    gp->recorder.tree.notices[OWN_ERRORS] += gp->symbols.failed;
}

static InterruptThread *interrupt_thread(gp_recorder *gp, int32_t code)
{
    char name[16];
    Slot *slot = table_claim(&gp->interrupts, (uint64_t)code, 0);
    if (slot && !slot->value && (slot->value = lib_calloc(1, sizeof(InterruptThread)))) {
        snprintf(name, sizeof name, "%s0x%x", code < 0 ? "-" : "", code < 0 ? -(unsigned)code : (unsigned)code);
        ((InterruptThread *)slot->value)->name = gp_name(gp, name);
    }
    return slot ? slot->value : NULL;
}

void gp_name_interrupt(gp_recorder *gp, int32_t code, const char *name)
{
    InterruptThread *thread = gp ? interrupt_thread(gp, code) : NULL;
    if (thread)
        thread->name = gp_name(gp, name);
}

void gp_map_bank(gp_recorder *gp, uint64_t start, uint64_t end, int32_t bank)
{
    host_check(gp, gp && start < end && tracker_map_bank(&gp->tracker, start, end, bank_of(bank)),
               "gp_map_bank needs start below end, and at most 256 ranges");
}

void gp_call(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now)
{
    gp_call_from(gp, target, sp, now, NOWHERE, NOWHERE);
}

void gp_call_from(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now, uint64_t pc, uint64_t return_to)
{
    Cpu *cpu = cpu_at(gp, now, false);
    const Destination *to = cpu ? destination(gp, target, true) : NULL;
    if (to)
        cpu_call(cpu, to, stack_pointer(sp), pc, return_to, return_to != NOWHERE);
}

void gp_ret(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now)
{
    Cpu *cpu = cpu_at(gp, now, false);
    /* Without routines, a return that matches a call has no use for its destination. */
    if (!cpu || (!gp->symbols.size && likely(cpu_ret(cpu, LESSER(target, NOWHERE - 1), stack_pointer(sp)))))
        return;
    const Destination *to = destination(gp, target, false);
    if (to)
        cpu_return(cpu, to, stack_pointer(sp));
}

void gp_jump(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now)
{
    Cpu *cpu = cpu_at(gp, now, false);
    const Destination *to = cpu ? destination(gp, target, false) : NULL;
    if (to)
        cpu_jump(cpu, to, stack_pointer(sp));
}

static Stack *add_handler(gp_recorder *gp, int32_t code)
{
    InterruptThread *thread = interrupt_thread(gp, code);
    Track *track = thread ? add_cpu_track(gp, thread->name, thread->first) : NULL;
    if (track && !thread->first)
        thread->first = track;
    return track ? cpu_add_handler(&gp->tracker.cpu, track, code) : NULL;
}

void gp_interrupt(gp_recorder *gp, int32_t code, uint64_t handler, int64_t now, uint64_t sp)
{
    Cpu *cpu = cpu_at(gp, now, false);
    const Destination *to = cpu ? destination(gp, handler, true) : NULL;
    Stack *stack = to ? cpu_free_handler(cpu, code) : NULL;
    if (to && (stack || (stack = add_handler(gp, code))))
        cpu_interrupt(cpu, stack, callee_of(to), sp == NOWHERE ? NO_SP : stack_pointer(sp));
    else if (to)
        gp->recorder.tree.notices[CALLS_LOST]++;
}

void gp_end_interrupt(gp_recorder *gp, int64_t now)
{
    Cpu *cpu = cpu_at(gp, now, false);
    if (cpu)
        cpu_end_interrupt(cpu);
}

void gp_halt(gp_recorder *gp, int64_t now)
{
    Cpu *cpu = cpu_at(gp, now, false);
    if (cpu && !cpu->idle)
        cpu->idle = gp->recorder.idle = add_cpu_track(gp, gp->tracker.idle_location = gp_name(gp, "<idle>"), NULL);
    if (cpu && cpu->idle)
        cpu_halt(cpu, gp->tracker.idle_location);
}

void gp_resume(gp_recorder *gp, int64_t now)
{
    Cpu *cpu = cpu_at(gp, now, true);
    if (cpu)
        cpu_running(cpu);
}

void gp_switch_task(gp_recorder *gp, const char *name, int64_t now)
{
    Cpu *cpu = cpu_at(gp, now, false);
    Stack *task = cpu ? task_named(gp, name) : NULL;
    if (task)
        cpu_switch_task(cpu, task);
}

void gp_reset(gp_recorder *gp, int64_t now, int64_t restart_at)
{
    Cpu *cpu = cpu_at(gp, now, false);
    if (!cpu)
        return;
    cpu_close_all(cpu, false);
    if (restart_at == now || !host_time(gp, NULL, &restart_at))
        return;
    int64_t shifts = gp->clock_shifts + GREATER(restart_at - cpu->time, cpu->time - restart_at);
    if (host_check(gp, shifts < LATEST_TIME, "the clock was set too far")) {
        gp->clock_shifts = shifts;
        recorder_set_clock(&gp->recorder, (Moment){cpu->time, true}, restart_at);
    }
}
