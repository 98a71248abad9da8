/* guestprof: records what an emulator's or a virtual machine's guest runs, into a .guestprof file.
 *
 *     gp_options options = GP_OPTIONS_INIT;
 *     options.unit = "cycles";
 *     gp_recorder *gp = gp_open("run.guestprof", &options);
 *     uint32_t draw = gp_name(gp, "draw");
 *     gp_enter(gp, draw, 100);
 *     gp_exit(gp, 250);
 *     gp_close(gp, 300);
 *
 * Build guestprof.c with your program. Define GP_DISABLE to compile every call away.
 *
 * A recorder belongs to one OS thread at a time. The library starts no thread, and never aborts or
 * prints. An event with a bad argument is skipped, and counted in the profile's notices. Every function
 * accepts a NULL recorder, and then does nothing. Text is UTF-8, and is copied.
 *
 * `now` is the time of an event in your own ticks, above -2^56 and below 2^61. Each event charges the
 * time since its thread's last event to the innermost open frame.
 */
#ifndef GP_GUESTPROF_H
#define GP_GUESTPROF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Define this as __declspec(dllexport), say, to build a shared library with a compiler that needs it. */
#ifndef GP_API
#define GP_API
#endif

typedef struct gp_recorder gp_recorder;

/* Start from GP_OPTIONS_INIT. A field that is 0 takes its default. */
typedef struct gp_options {
    uint32_t size;           /* GP_OPTIONS_INIT sets this, so that later versions can add fields. */
    bool timeline;           /* Keep the order of events too, in about 4 bytes of the file for each call. */
    const char *unit;        /* A tick is one of these, such as "cycles". The default is "ns". */
    double ticks_per_second; /* Leave it 0 if it is not known, or if the unit is "ns", "us" or "ms". */
    uint32_t clock_bits;     /* `now` is a counter of this width, which wraps. */
    uint32_t sp_bits;        /* The guest's stack pointer has this width, and wraps. */
    uint32_t max_depth;      /* Recursion is folded past this depth. The default is 1,024. */
    uint32_t max_nodes;      /* New call paths past this many go to <other>. The default is 2,000,000. */
} gp_options;

#define GP_OPTIONS_INIT {sizeof(gp_options), false, NULL, 0, 0, 0, 0, 0}

/* These stand for an address or a stack pointer that is not known, and for memory that has no bank. */
#define GP_NO_ADDRESS UINT64_MAX
#define GP_NO_BANK (-1)

/* A recorder begins on this thread, whose name is "Main". */
#define GP_MAIN_THREAD 0u

/* -- The file */

/* Starts a recording, which replaces the file at `path`. `options` may be NULL. Returns NULL and sets
 * errno on failure: EBUSY if another recorder is writing that file, and EINVAL for a bad option. */
GP_API gp_recorder *gp_open(const char *path, const gp_options *options);
/* Writes what has changed, with open frames counted up to `now`. All so far then outlives kill -9, and
 * shows in `guestprof top --follow`. Call it a few times a second. Returns 0, or an errno value. After a
 * failure the file is as the last good flush left it, and a later flush catches up. */
GP_API int gp_flush(gp_recorder *gp, int64_t now);
/* Writes the rest, and frees the recorder. Returns 0 if the file is whole, or an errno value. */
GP_API int gp_close(gp_recorder *gp, int64_t now);
/* Says that the run went wrong, as when the guest crashed. `guestprof diff --fail-over` then fails. */
GP_API void gp_fail(gp_recorder *gp, const char *cause);
/* Returns a monotonic time in nanoseconds, for a guest that has no clock of its own. */
GP_API int64_t gp_now(void);

/* -- Names. Each returns a number for the events below. The same arguments return the same number, but
 * keeping it is faster than asking again. */

/* Names a routine, which is a function of the guest. */
GP_API uint32_t gp_name(gp_recorder *gp, const char *name);
/* Names a routine that is defined at a line of a source file. */
GP_API uint32_t gp_name_in(gp_recorder *gp, const char *name, const char *file, int32_t line);
/* Names a routine by its address, so that `--symbols` can give it its name later. */
GP_API uint32_t gp_name_at(gp_recorder *gp, uint64_t address);
/* Names a site inside a routine: a source line, an opcode, or both. Without a `file` it has its
 * routine's. `file` and `instruction` may be NULL, and `line` 0. */
GP_API uint32_t gp_site(gp_recorder *gp, const char *file, int32_t line, const char *instruction);
/* Names a site by its address, so that `--symbols` can give it its source line later. */
GP_API uint32_t gp_site_at(gp_recorder *gp, uint64_t address);
/* Names a counter, such as "gas" or "bytes". There may be 64. */
GP_API uint32_t gp_counter(gp_recorder *gp, const char *name);

/* -- A virtual machine's events, on the current thread */

/* Opens a frame for a call. */
GP_API void gp_enter(gp_recorder *gp, uint32_t name, int64_t now);
/* Closes the innermost frame. */
GP_API void gp_exit(gp_recorder *gp, int64_t now);
/* Puts the callee in the innermost frame's place. */
GP_API void gp_tail_call(gp_recorder *gp, uint32_t name, int64_t now);
/* Opens a frame, but counts no call, because a coroutine goes on. */
GP_API void gp_reenter(gp_recorder *gp, uint32_t name, int64_t now);
/* Returns how many frames are open. */
GP_API uint32_t gp_depth(gp_recorder *gp);
/* Closes frames until `depth` are open, as a guest's exception does. */
GP_API void gp_unwind(gp_recorder *gp, uint32_t depth, int64_t now);
/* Says that the innermost frame has come to a site, and counts a hit there. After gp_call or any other
 * event of a CPU, it uses the CPU's innermost frame. */
GP_API void gp_at(gp_recorder *gp, uint32_t site, int64_t now);
/* Adds to a counter, in the same frame that gp_at would use and at that frame's site. The amount must
 * not be negative. */
GP_API void gp_count(gp_recorder *gp, uint32_t counter, int64_t amount);
/* Begins a wait, whose time is not CPU time. */
GP_API void gp_sleep(gp_recorder *gp, int64_t now);
/* Ends that wait. */
GP_API void gp_wake(gp_recorder *gp, int64_t now);

/* -- Threads */

/* Returns a new thread with a call tree of its own, even if another has this name. */
GP_API uint32_t gp_thread(gp_recorder *gp, const char *name);
/* Returns a new thread that has its own open frames, but fills the call tree of `thread`. */
GP_API uint32_t gp_coroutine(gp_recorder *gp, uint32_t thread);
/* Closes a coroutine's frames and frees it. It must not be current, and its number may be used again. */
GP_API void gp_end_coroutine(gp_recorder *gp, uint32_t coroutine);
/* Pauses the current thread, and makes `thread` current. Returns the one that was current. */
GP_API uint32_t gp_switch_to(gp_recorder *gp, uint32_t thread, int64_t now);

/* -- Events of the whole recording */

/* Puts a marker on the timeline. */
GP_API void gp_mark(gp_recorder *gp, const char *name, int64_t now);
/* Ends a video frame. */
GP_API void gp_vsync(gp_recorder *gp, int64_t now);
/* Closes every frame of every thread. */
GP_API void gp_exit_all(gp_recorder *gp, int64_t now);
/* Stops recording. Open frames stay open, and gain no time. */
GP_API void gp_stop(gp_recorder *gp, int64_t now);
/* Records again after gp_stop. */
GP_API void gp_start(gp_recorder *gp, int64_t now);

/* -- A CPU's events. Frames are matched by the stack pointer, which must grow down, and are named by
 * their addresses. Give each event the time after its instruction, but gp_interrupt the time before the
 * entry. The CPU has run since time 0, unless its first event is gp_resume or the unit is "ns". */

/* Names the code from `start` to before `end`. It is optional, but jumps are understood better with it.
 * Give all routines before the CPU's first event. */
GP_API void gp_routine(gp_recorder *gp, uint64_t start, uint64_t end, int32_t bank, const char *name);
/* Names the thread of an interrupt's code, before its first gp_interrupt. */
GP_API void gp_name_interrupt(gp_recorder *gp, int32_t code, const char *name);
/* Says that `bank` is now mapped from `start` to before `end`. */
GP_API void gp_map_bank(gp_recorder *gp, uint64_t start, uint64_t end, int32_t bank);
/* Follows a call. `sp` is from before the return address is pushed. */
GP_API void gp_call(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now);
/* Follows a call at `pc`. Give `return_to` only on a CPU with a link register. Either may be GP_NO_ADDRESS. */
GP_API void gp_call_from(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now, uint64_t pc, uint64_t return_to);
/* Follows a return. `sp` is from after the address is popped. */
GP_API void gp_ret(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now);
/* Follows a jump, which may be a tail call or a longjmp. */
GP_API void gp_jump(gp_recorder *gp, uint64_t target, uint64_t sp, int64_t now);
/* Enters a handler, on the thread of its code. `sp` is from before anything is pushed, or GP_NO_ADDRESS. */
GP_API void gp_interrupt(gp_recorder *gp, int32_t code, uint64_t handler, int64_t now, uint64_t sp);
/* Returns from the innermost handler. */
GP_API void gp_end_interrupt(gp_recorder *gp, int64_t now);
/* Begins a halt, whose time is idle. Any other event of the CPU ends it. */
GP_API void gp_halt(gp_recorder *gp, int64_t now);
/* Ends a halt, or starts the CPU. */
GP_API void gp_resume(gp_recorder *gp, int64_t now);
/* Changes to the stack of the task with this name. In a handler, that takes effect on the return. */
GP_API void gp_switch_task(gp_recorder *gp, const char *name, int64_t now);
/* Closes the CPU's frames, for a reset or a loaded save state. `restart_at` is the time just after. */
GP_API void gp_reset(gp_recorder *gp, int64_t now, int64_t restart_at);

#ifdef GP_DISABLE
/* The arguments are not evaluated, but count as used. Each call is 0, and gp_open seems to succeed. */
int gp_unevaluated(int, ...);
static inline int gp_zero(size_t size) { return (int)(size & 0); }
#define GP_NOTHING(...) gp_zero(sizeof gp_unevaluated(0, __VA_ARGS__))
#define gp_open(...) ((gp_recorder *)(uintptr_t)(GP_NOTHING(__VA_ARGS__) + 1))
#define gp_now() ((int64_t)GP_NOTHING(0))
#define gp_flush(...) GP_NOTHING(__VA_ARGS__)
#define gp_close(...) GP_NOTHING(__VA_ARGS__)
#define gp_fail(...) GP_NOTHING(__VA_ARGS__)
#define gp_name(...) GP_NOTHING(__VA_ARGS__)
#define gp_name_in(...) GP_NOTHING(__VA_ARGS__)
#define gp_name_at(...) GP_NOTHING(__VA_ARGS__)
#define gp_site(...) GP_NOTHING(__VA_ARGS__)
#define gp_site_at(...) GP_NOTHING(__VA_ARGS__)
#define gp_counter(...) GP_NOTHING(__VA_ARGS__)
#define gp_count(...) GP_NOTHING(__VA_ARGS__)
#define gp_enter(...) GP_NOTHING(__VA_ARGS__)
#define gp_exit(...) GP_NOTHING(__VA_ARGS__)
#define gp_tail_call(...) GP_NOTHING(__VA_ARGS__)
#define gp_reenter(...) GP_NOTHING(__VA_ARGS__)
#define gp_depth(...) GP_NOTHING(__VA_ARGS__)
#define gp_unwind(...) GP_NOTHING(__VA_ARGS__)
#define gp_at(...) GP_NOTHING(__VA_ARGS__)
#define gp_sleep(...) GP_NOTHING(__VA_ARGS__)
#define gp_wake(...) GP_NOTHING(__VA_ARGS__)
#define gp_thread(...) GP_NOTHING(__VA_ARGS__)
#define gp_coroutine(...) GP_NOTHING(__VA_ARGS__)
#define gp_end_coroutine(...) GP_NOTHING(__VA_ARGS__)
#define gp_switch_to(...) GP_NOTHING(__VA_ARGS__)
#define gp_mark(...) GP_NOTHING(__VA_ARGS__)
#define gp_vsync(...) GP_NOTHING(__VA_ARGS__)
#define gp_exit_all(...) GP_NOTHING(__VA_ARGS__)
#define gp_stop(...) GP_NOTHING(__VA_ARGS__)
#define gp_start(...) GP_NOTHING(__VA_ARGS__)
#define gp_routine(...) GP_NOTHING(__VA_ARGS__)
#define gp_name_interrupt(...) GP_NOTHING(__VA_ARGS__)
#define gp_map_bank(...) GP_NOTHING(__VA_ARGS__)
#define gp_call(...) GP_NOTHING(__VA_ARGS__)
#define gp_call_from(...) GP_NOTHING(__VA_ARGS__)
#define gp_ret(...) GP_NOTHING(__VA_ARGS__)
#define gp_jump(...) GP_NOTHING(__VA_ARGS__)
#define gp_interrupt(...) GP_NOTHING(__VA_ARGS__)
#define gp_end_interrupt(...) GP_NOTHING(__VA_ARGS__)
#define gp_halt(...) GP_NOTHING(__VA_ARGS__)
#define gp_resume(...) GP_NOTHING(__VA_ARGS__)
#define gp_switch_task(...) GP_NOTHING(__VA_ARGS__)
#define gp_reset(...) GP_NOTHING(__VA_ARGS__)
#endif

#ifdef __cplusplus
}
#endif
#endif
