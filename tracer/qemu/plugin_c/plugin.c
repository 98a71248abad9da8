/* QEMU's plugin. It only notes what runs, in the memory of shared.h, and guestprof follows that. */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "anchors.h"
#include "api.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_ACQ_REL)

#ifdef __x86_64__
#define PREFETCH_TO_WRITE(address) __asm__("prefetchw %0" : : "m"(*(address)))
#else
#define PREFETCH_TO_WRITE(address) __builtin_prefetch(address, 1)
#endif

#define NEWEST_VERSION 5
#define STRETCH (1 << 14) /* A writer makes sure of room for this many words at a time. */
#define MOST_CPUS (1 << 20)
#define KEPT_MAPPINGS 64

/* QEMU reads this before it calls us, and each release takes only some versions. */
EXPORTED int qemu_plugin_version = 1;

typedef struct {
    uintptr_t start, end;
    uint64_t file_offset;
    uint32_t path;
} Mapping;

static Shared *shared;
static Ring *rings[MOST_CPUS], unread;
static bool has_forked, has_remapped;
static uint32_t last_fork;
static uintptr_t guest_base;
static Mapping mappings[KEPT_MAPPINGS];
static unsigned mapping_count;
static __thread uint64_t new_action;
static __thread unsigned calling_cpu;

__attribute__((constructor)) static void choose_version(void)
{
    extern int qemu_plugin_num_vcpus(void) __attribute__((weak, visibility("default"))); /* It came with version 2. */
    qemu_plugin_version = qemu_plugin_num_vcpus ? 2 : 1;
}

static bool is_read(void)
{
    pthread_mutex_t *lock = (pthread_mutex_t *)shared->reader_lock;
    if (!LOAD(shared->closed) && pthread_mutex_trylock(lock) != EBUSY)
        STORE(shared->closed, 1);
    return !LOAD(shared->closed);
}

__attribute__((noinline)) static void wait_for_room(const Ring *ring)
{
    int error = errno;
    while (ring != &unread && ring->head + STRETCH - LOAD(ring->tail) > RING_WORDS && is_read())
        usleep(200);
    errno = error;
}

static inline void put(unsigned cpu, uint32_t word)
{
    Ring *ring = rings[cpu % MOST_CPUS];
    uint64_t head = ring->head;
    uint32_t *place = &ring->words[head++ % RING_WORDS];
    PREFETCH_TO_WRITE((const char *)((uintptr_t)place + 2048)); /* The reader's cache has that line. */
    *place = word;
    STORE(ring->head, head);
    if (__builtin_expect(!(head % STRETCH), 0))
        wait_for_room(ring);
}

static void on_block(unsigned cpu, void *word)
{
    put(cpu, (uint32_t)(uintptr_t)word);
}

/* `data` has the block's word above the anchor's distance. It is called for each register of a push. And QEMU 7.2
 * may call it again for a later block, if that has a helper which accesses memory. */
static void on_anchor(unsigned cpu, uint32_t access, uint64_t address, void *data)
{
    const Ring *ring = rings[cpu % MOST_CPUS];
    uint32_t previous = ring->words[(ring->head - 1) % RING_WORDS];
    if (previous == (uint32_t)((uint64_t)(uintptr_t)data >> 32) || (previous & 3) >= ACCESS_WORD)
        put(cpu, (((uint32_t)address - (uint32_t)(uintptr_t)data) & ~3u) | ANCHOR_WORD);
}

/* It is called for each register, and notes the first. */
static void on_context(unsigned cpu, uint32_t access, uint64_t address, void *instruction)
{
    static __thread uint64_t next_address;
    static __thread void *last_instruction;
    if (address != next_address || instruction != last_instruction)
        put(cpu, ((uint32_t)address & ~7u) | qemu_plugin_mem_is_store(access) << 2 | MARK_WORD);
    next_address = address + 4;
    last_instruction = instruction;
}

static void on_access(unsigned cpu, uint32_t access, uint64_t address, void *index)
{
    put(cpu, (uint32_t)(uintptr_t)index << 3 | qemu_plugin_mem_is_store(access) << 2 | ACCESS_WORD);
}

/* It waits while the reader has yet to free the ring of a thread or a process that has ended. */
static Ring *claim_ring(uint32_t forked)
{
    for (int tries = 0; tries < 5000 && !LOAD(shared->overflowed) && is_read(); tries++, usleep(1000)) {
        for (uint32_t i = 0; i < MOST_RINGS; i++) {
            Ring *ring = &shared->rings[i];
            if (!__sync_bool_compare_and_swap(&ring->state, RING_FREE, RING_CLAIMED))
                continue;
            ring->head = ring->tail = 0;
            ring->process = (uint32_t)getpid();
            ring->order = ADD(shared->rings_opened, 1);
            ring->forked = forked;
            for (uint32_t used; (used = LOAD(shared->rings_used)) <= i;)
                __sync_bool_compare_and_swap(&shared->rings_used, used, i + 1);
            STORE(ring->state, RING_OPEN);
            return ring;
        }
    }
    STORE(shared->overflowed, 1);
    return &unread;
}

static void on_cpu_start(PluginId id, unsigned cpu)
{
    rings[cpu % MOST_CPUS] = claim_ring(0);
}

static void on_cpu_end(PluginId id, unsigned cpu)
{
    Ring *ring = rings[cpu % MOST_CPUS];
    rings[cpu % MOST_CPUS] = &unread;
    if (ring && ring->process == (uint32_t)getpid())
        STORE(ring->state, RING_ENDED);
}

/* Returns a place in the store, or 0 if that is full. */
static uint32_t reserve(size_t size)
{
    uint32_t place = LOAD(shared->overflowed) ? STORE_BYTES : ADD(shared->stored, (uint32_t)size) + 1;
    if (place + size < STORE_BYTES)
        return place;
    STORE(shared->overflowed, 1);
    return 0;
}

static uint32_t store_text(const char *text)
{
    uint32_t place = text && *text ? reserve(strlen(text) + 1) : 0;
    if (place)
        strcpy((char *)shared->store + place, text);
    return place;
}

/* QEMU maps a guest's files into its own process. It translates one block of a program at a time. */
static Mapping mapping_at(uintptr_t address)
{
    if (__atomic_exchange_n(&has_remapped, false, __ATOMIC_ACQ_REL) || mapping_count == KEPT_MAPPINGS)
        mapping_count = 0;
    for (unsigned i = 0; i < mapping_count; i++)
        if (mappings[i].start <= address && address < mappings[i].end)
            return mappings[i];
    Mapping found = {0}, each;
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4400];
    while (maps && !found.end && fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNx64, &each.start, &each.end, &each.file_offset) == 3
            && each.start <= address && address < each.end) {
            line[strcspn(line, "\n")] = 0;
            each.path = store_text(strchr(line, '/'));
            found = mappings[mapping_count++] = each;
        }
    }
    if (maps)
        fclose(maps);
    return found;
}

static void find_file(Translated *block, const Instruction *first)
{
    uintptr_t host = (uintptr_t)qemu_plugin_insn_haddr(first);
    if (!host)
        return;
    Mapping mapping = mapping_at(host);
    guest_base = host - block->address;
    block->path = mapping.path;
    block->file_offset = mapping.file_offset + (host - mapping.start);
    if (!shared->start_code)
        shared->start_code = qemu_plugin_start_code();
}

/* Near a page's end, QEMU 7.2 adds to an instruction the bytes that it has read ahead. code.py mends the last. */
static uint32_t size_of(const Translation *translation, uint32_t index, uint32_t count)
{
    const Instruction *own = qemu_plugin_tb_get_insn(translation, index);
    uint64_t size = qemu_plugin_insn_size(own);
    uint64_t gap = index + 1 < count ? qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(translation, index + 1)) - qemu_plugin_insn_vaddr(own) : size;
    return (uint32_t)(gap < size ? gap : size);
}

static void on_translation(PluginId id, Translation *translation)
{
    Translated block = {qemu_plugin_tb_vaddr(translation), .count = (uint32_t)qemu_plugin_tb_n_insns(translation), .anchor = NO_ANCHOR};
    for (uint32_t i = 0; i < block.count; i++)
        block.size += size_of(translation, i, block.count);
    if (!block.size || LOAD(shared->closed) || !(block.code = reserve(block.size)))
        return;
    uint32_t number = ADD(shared->translations, 1) + 1;
    if (number >= MOST_TRANSLATIONS) {
        STORE(shared->overflowed, 1);
        return;
    }
    int64_t distance = 0;
    bool may_be_either = shared->family == ARM && block.size == 4 * block.count;
    for (uint32_t i = 0, place = block.code; i < block.count; i++, place += block.last_size) {
        Instruction *instruction = qemu_plugin_tb_get_insn(translation, i);
        uint8_t code[32] = {0};
        size_t size = block.last_size = size_of(translation, i, block.count);
        const void *bytes = qemu_plugin_insn_data(instruction, shared->store + place, size);
        if (shared->version <= 2 && size)
            memcpy(shared->store + place, bytes, size);
        memcpy(code, shared->store + place, size < sizeof code ? size : sizeof code);
        may_be_either &= code[1] >= 0xE8 || (i + 1 == block.count && code[3] >= 0xE8 && !((block.address + block.size) % 1024));
        if (is_anchor((int)shared->family, code, size, &distance))
            block.anchor = i;
        if (shared->is_system && shared->family == ARM && moves_context(code, size))
            qemu_plugin_register_vcpu_mem_cb(instruction, on_context, NO_REGISTERS, READS_AND_WRITES, (void *)(uintptr_t)place);
        if (shared->counts_memory)
            qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, READS_AND_WRITES, (void *)(uintptr_t)i);
    }
    const Instruction *first = qemu_plugin_tb_get_insn(translation, 0);
    if (may_be_either) {
        char *text = qemu_plugin_insn_disas(first);
        block.text = store_text(text);
        free(text);
    }
    if (!shared->is_system)
        find_file(&block, first);
    shared->translated[number] = block;
    qemu_plugin_register_vcpu_tb_exec_cb(translation, on_block, NO_REGISTERS, (void *)(uintptr_t)(number << 2 | BLOCK_WORD));
    if (block.anchor != NO_ANCHOR)
        qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(translation, block.anchor), on_anchor, NO_REGISTERS,
                                         READS_AND_WRITES, (void *)(uintptr_t)((uint64_t)number << 34 | (uint32_t)distance));
}

static void on_syscall(PluginId id, unsigned cpu, int64_t number, uint64_t first, uint64_t second, uint64_t third,
                       uint64_t fourth, uint64_t fifth, uint64_t sixth, uint64_t seventh, uint64_t eighth)
{
    new_action = second;
    calling_cpu = cpu;
    if (number == shared->sigreturn[0] || number == shared->sigreturn[1])
        put(cpu, SIGRETURN_MARK << 2 | MARK_WORD);
    if (number == shared->execve)
        put(cpu, EXEC_MARK << 2 | MARK_WORD);
}

/* The call has succeeded, so the guest's `struct sigaction` can be read. */
static void note_handler(void)
{
    int family = (int)shared->family;
    bool wide = family == X86_64 || family == AARCH64 || family == RISCV64;
    uint64_t handler = 0, action = wide ? new_action : (uint32_t)new_action;
    memcpy(&handler, (const char *)(guest_base + action) + (family == MIPS || family == MIPSEL ? 4 : 0), wide ? 8 : 4);
    if (family == MIPS || family == M68000)
        handler = __builtin_bswap32((uint32_t)handler);
    for (uint32_t i = 0; handler > 1 && i < MOST_SIGNAL_HANDLERS; i++) {
        if (__sync_bool_compare_and_swap(&shared->handlers[i], 0, handler))
            ADD(shared->handler_count, 1);
        if (shared->handlers[i] == handler)
            return;
    }
}

static void on_syscall_return(PluginId id, unsigned cpu, int64_t number, int64_t result)
{
    if (has_forked) {
        has_forked = false;
        rings[cpu % MOST_CPUS] = claim_ring(last_fork);
    }
    if (number == shared->execve)
        put(cpu, BACK_FROM_EXEC_MARK << 2 | MARK_WORD);
    if (number == shared->mapping[0] || number == shared->mapping[1] || number == shared->mapping[2])
        STORE(has_remapped, true);
    if ((number == shared->sigaction[0] || number == shared->sigaction[1]) && !result && new_action)
        note_handler();
}

static void before_fork(void)
{
    last_fork = ADD(shared->forks, 1) + FIRST_FORK;
    if (!shared->is_system && rings[calling_cpu % MOST_CPUS])
        put(calling_cpu, last_fork << 2 | MARK_WORD);
}

static void in_child(void)
{
    has_forked = true;
}

/* The one argument is fd=N, for the shared memory. It is closed, so that the guest never sees it. */
EXPORTED int qemu_plugin_install(PluginId id, const QemuInfo *info, int count, char **arguments)
{
    int file;
    if (count != 1 || sscanf(arguments[0], "fd=%d", &file) != 1)
        return 1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
    close(file);
    if (shared == MAP_FAILED)
        return 1;
    madvise(shared, sizeof *shared, MADV_DONTDUMP);
    shared->version = (uint32_t)info->version;
    if (info->version > NEWEST_VERSION)
        _exit(1); /* guestprof says why. */
    pthread_atfork(before_fork, NULL, in_child);
    qemu_plugin_register_vcpu_init_cb(id, on_cpu_start);
    qemu_plugin_register_vcpu_exit_cb(id, on_cpu_end);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall_return);
    return 0;
}
