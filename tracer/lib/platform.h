/* Everything that differs between compilers and systems. Nothing in this library includes Python.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* LOAD_ACQUIRE and STORE_RELEASE are for a count that one thread raises while another reads what it
 * counts. STACK_POINTER is an address in the calling function's frame. */
#if defined(__GNUC__)

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline, unused))
#define NOINLINE static __attribute__((noinline))
#define LOAD_ACQUIRE(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define STORE_RELEASE(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define STACK_POINTER() ((uintptr_t)__builtin_frame_address(0))
#define UNCHECKED __attribute__((no_sanitize_address))

/* Saves a call at each use. Only glibc keeps room for it in libraries that are loaded late, and on
 * aarch64 other libraries are known to use that room up. */
#if defined(__GLIBC__) && defined(__x86_64__)
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local
#else
#define THREAD_LOCAL _Thread_local
#endif

#elif defined(_MSC_VER) && _MSC_VER >= 1939 && defined(_M_X64)

#include <intrin.h>
#define likely(condition) (condition)
#define unlikely(condition) (condition)
#define HOT static __forceinline
#define NOINLINE static __declspec(noinline)
/* On x86-64, MSVC gives volatile accesses these meanings. */
#define LOAD_ACQUIRE(pointer) (*(volatile __typeof__(*(pointer)) *)(pointer))
#define STORE_RELEASE(pointer, value) (LOAD_ACQUIRE(pointer) = (value))
#define STACK_POINTER() ((uintptr_t)_AddressOfReturnAddress())
#define UNCHECKED
#define THREAD_LOCAL __declspec(thread)

#else
#error "guestprof needs GCC, Clang, or Visual Studio 17.9 or later for x86-64."
#endif

/* Returns the CPU's tick counter. It is used only where Linux takes it as its own clock. */
HOT uint64_t cpu_ticks(void)
{
#if defined(__linux__) && defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__linux__) && defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* This marks the functions that the library's files share. They are static in the one-file library. */
#ifndef INTERNAL
#define INTERNAL
#endif

/* The host provides these. Python's let tracemalloc see the library's memory, and need no GIL. */
INTERNAL void *lib_realloc(void *, size_t size);
INTERNAL void *lib_calloc(size_t count, size_t size);
INTERNAL void lib_free(void *);

/* Stores a number as `size` little-endian bytes, and returns the place after them. */
HOT uint8_t *put_number(uint8_t *out, uint64_t number, int size)
{
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    number = __builtin_bswap64(number);
#endif
    return (uint8_t *)memcpy(out, &number, (size_t)size) + size;
}
