/* The memory that QEMU's plugin shares with guestprof. tracer/qemu/shared.py has the same layout.
 *
 * Each guest thread or CPU writes words to a ring of its own. A word is there for the reader as soon as
 * it is written, so a QEMU that is killed loses nothing. Only the pages in use take up memory.
 */
#pragma once
#include <stdint.h>

#define RING_WORDS (1 << 20)
#define MOST_RINGS 512
#define MOST_TRANSLATIONS (1 << 23)
#define MOST_SIGNAL_HANDLERS 1024
#define STORE_BYTES (1 << 29)
#define NO_ANCHOR UINT32_MAX

/* The two low bits of a word tell what the others hold. */
enum {
    BLOCK_WORD,  /* The translation of this number begins to run. */
    ANCHOR_WORD, /* These are bits 2 to 31 of the stack pointer before the running block's anchor. */
    ACCESS_WORD, /* Bit 2 is set for a write, and the rest are the instruction's index in the running block. */
    MARK_WORD,
};

/* A program's mark is one of these, or else it forks a child of this `forked`. A Cortex-M's has bits 3 to 31 of
 * an address where it keeps registers, above a bit that is set if it stores them. */
enum { SIGRETURN_MARK, EXEC_MARK, BACK_FROM_EXEC_MARK, FIRST_FORK };

enum { RING_FREE, RING_CLAIMED, RING_OPEN, RING_ENDED };
enum { X86, X86_64, ARM, AARCH64, RISCV32, RISCV64, MIPS, MIPSEL, M68000 };

typedef struct {
    uint64_t head, unused[15]; /* The writer has written this many words, */
    uint64_t tail, unused_too[15]; /* and the reader has taken this many. */
    uint32_t state, process, order, forked;
    uint32_t words[RING_WORDS];
} Ring;

/* A block as QEMU has translated it. `code`, `path` and `text` are places in the store, or 0. */
typedef struct {
    uint64_t address, file_offset;
    uint32_t size, count, last_size;
    uint32_t anchor; /* The instruction of this index shows the stack pointer by an access to memory. */
    uint32_t code, path;
    uint32_t text, unused; /* This is QEMU's disassembly of the first instruction, which tells ARM from Thumb. */
} Translated;

typedef struct {
    /* The reader sets these before the run. */
    uint32_t family, is_system, counts_memory;
    int32_t sigaction[2], sigreturn[2], mapping[3], execve; /* These are the numbers of system calls. */
    uint32_t closed; /* Nobody reads any more. */
    /* The plugin sets these. */
    uint32_t version, rings_used, rings_opened, translations, stored, handler_count;
    uint32_t overflowed; /* A thread has had no ring, or a block no room. */
    uint32_t forks;
    uint64_t start_code;
    uint64_t reader_lock[16]; /* The reader holds this robust mutex for as long as it lives. */
    uint64_t handlers[MOST_SIGNAL_HANDLERS];
    Translated translated[MOST_TRANSLATIONS];
    uint8_t store[STORE_BYTES];
    Ring rings[MOST_RINGS];
} Shared;
