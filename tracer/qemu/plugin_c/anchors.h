/* Finds the instructions whose first access to memory lies at a known distance from the stack pointer.
 *
 * QEMU 7.2 lets a plugin read no register. The reader adds up what each block does to the stack pointer,
 * and these anchors give it the true value again, as after a longjmp.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "shared.h"

static bool at(int64_t *distance, int64_t value)
{
    *distance = value;
    return true;
}

static int64_t signed_bits(uint32_t word, int low, int count)
{
    return (int32_t)(word << (32 - low - count)) >> (32 - count);
}

static bool x86_anchor(const uint8_t *code, size_t size, int word, int64_t *distance)
{
    if ((size == 5 && code[0] == 0xE8) || (size == 2 && code[0] == 0xFF && code[1] >> 3 == 0x1A)) /* call */
        return at(distance, -word);
    return size == 1 && code[0] == 0xC3 && at(distance, 0); /* ret */
}

static bool arm_anchor(uint32_t word, size_t size, int64_t *distance)
{
    if (size == 2 && word >> 9 == 0x5A) /* push */
        return at(distance, -4 * __builtin_popcount(word & 0x1FF));
    if (size == 2)
        return word >> 9 == 0x5E && at(distance, 0); /* pop */
    if (word >> 16 == 0xE92D || (word & 0xA000FFFF) == 0xE92D) /* ARM's push, and Thumb's wide one */
        return at(distance, -4 * __builtin_popcount(word >> 16 == 0xE92D ? word & 0xFFFF : word >> 16));
    return (word >> 16 == 0xE8BD || (word & 0x2000FFFF) == 0xE8BD) && at(distance, 0); /* The two pops */
}

static bool aarch64_anchor(uint32_t word, int64_t *distance)
{
    if ((word & 0xFF0003E0) == 0xA90003E0) /* stp or ldp, at sp with an offset */
        return at(distance, 8 * signed_bits(word, 15, 7));
    if ((word & 0xFFE00FE0) == 0xF8000FE0) /* str that pushes */
        return at(distance, signed_bits(word, 12, 9));
    return ((word & 0xFFC003E0) == 0xA8C003E0 || (word & 0xFFE00FE0) == 0xF84007E0) && at(distance, 0); /* ldp or ldr that pops */
}

/* These are the loads and stores of ra. */
static bool riscv_anchor(uint32_t word, size_t size, bool wide, int64_t *distance)
{
    if (size == 4 && (word & 0x01FF807F) == 0x00110023)
        return at(distance, signed_bits(word, 25, 7) * 32 + (word >> 7 & 31));
    if (size == 4)
        return (word & 0x000F8FFF) == 0x00010083 && at(distance, signed_bits(word, 20, 12));
    if ((word & 0xE07F) == (wide ? 0xE006 : 0xC006))
        return at(distance, wide ? (word >> 7 & 0x38) | (word >> 1 & 0x1C0) : (word >> 7 & 0x3C) | (word >> 1 & 0xC0));
    return (word & 0xEF83) == (wide ? 0x6082 : 0x4082)
           && at(distance, (word >> 7 & 0x20) | (wide ? (word >> 2 & 0x18) | (word << 4 & 0x1C0) : (word >> 2 & 0x1C) | (word << 4 & 0xC0)));
}

/* `code` has at least four bytes, with zeros after the instruction. */
static bool is_anchor(int family, const uint8_t *code, size_t size, int64_t *distance)
{
    uint32_t little = code[0] | code[1] << 8 | code[2] << 16 | (uint32_t)code[3] << 24, big = __builtin_bswap32(little);
    uint32_t word = family == MIPS || family == M68000 ? big : little;
    switch (family) {
    case X86:
    case X86_64:
        return x86_anchor(code, size, family == X86 ? 4 : 8, distance);
    case ARM:
        return arm_anchor(word, size, distance);
    case AARCH64:
        return aarch64_anchor(word, distance);
    case RISCV32:
    case RISCV64:
        return riscv_anchor(word, size, family == RISCV64, distance);
    case M68000: /* These are rts, jsr and bsr. */
        return word >> 16 == 0x4E75 ? at(distance, 0) : (word >> 22 == 0x13A || word >> 24 == 0x61) && at(distance, -4);
    default: /* MIPS has sw and lw of ra. */
        return (word >> 16 == 0xAFBF || word >> 16 == 0x8FBF) && at(distance, signed_bits(word, 0, 16));
    }
}

/* Returns whether it is Thumb's ldm or stm of at least r4 to r7, away from the stack. An RTOS keeps a task's
 * registers in this way, and the address tells which task that is. */
static bool moves_context(const uint8_t *code, size_t size)
{
    if (size == 2)
        return code[1] >> 4 == 0xC && code[0] >> 4 == 0xF;
    int kind = (code[0] | code[1] << 8) & 0xFFC0;
    return size == 4 && (kind == 0xE880 || kind == 0xE900) && (code[0] & 15) != 13 && code[2] >> 4 == 0xF;
}
