/* Runs an AVR firmware under simavr and records its calls, interrupts and addresses, in true cycles.
 *
 *     guestprof c-library .
 *     cc -O2 -I. profile_avr.c guestprof.c $(pkg-config --cflags --libs simavr libelf) -o profile_avr
 *     avr-gcc -mmcu=atmega328p -Os -gdwarf-4 firmware.c -o firmware.elf
 *     ./profile_avr run.guestprof firmware.elf atmega328p 16000000
 *     guestprof show run.guestprof
 *     guestprof annotate run.guestprof --symbols firmware.elf
 */
#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guestprof.h"

#define FLUSH_INSTRUCTIONS 4000000

static gp_recorder *gp;
static volatile sig_atomic_t interrupted;

/* With the routines' extents, the recorder can tell a tail call from a jump within a routine. */
static void name_routines(const char *path)
{
    int file = open(path, O_RDONLY);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
            for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++)
                if (symbol.st_size && symbol.st_value < 0x800000 && GELF_ST_TYPE(symbol.st_info) != STT_OBJECT)
                    gp_routine(gp, symbol.st_value, symbol.st_value + symbol.st_size, GP_NO_BANK,
                               elf_strptr(elf, header.sh_link, symbol.st_name));
    elf_end(elf);
    close(file);
}

static unsigned word_at(const avr_t *avr, unsigned address)
{
    return address < avr->flashend ? avr->flash[address] | avr->flash[address + 1] << 8 : 0;
}

/* Returns where the JMP or RJMP in an interrupt's vector leads. */
static unsigned handler_at(const avr_t *avr, unsigned vector)
{
    unsigned opcode = word_at(avr, vector);
    if (opcode >> 12 == 0xC)
        return (vector + 2 + (int16_t)(opcode << 4) / 8) & avr->flashend;
    return 2 * ((opcode & 0x1F0) << 13 | (opcode & 1) << 16 | word_at(avr, vector + 2));
}

/* Reports an instruction at `pc` that has led to `target`, and has left the stack pointer at `sp`. */
static void report(const avr_t *avr, unsigned pc, unsigned target, unsigned sp)
{
    unsigned opcode = word_at(avr, pc);
    bool calls = (opcode & 0xFE0E) == 0x940E || (opcode & 0xFFEF) == 0x9509 || opcode >> 12 == 0xD;
    bool jumps = (opcode & 0xFE0E) == 0x940C || (opcode & 0xFFEF) == 0x9409 || opcode >> 12 == 0xC;
    if (calls && opcode != 0xD000) /* GCC makes room on the stack by calling the next instruction. */
        gp_call_from(gp, target, sp + avr->address_size, avr->cycle, pc, GP_NO_ADDRESS);
    else if (opcode == 0x9508)
        gp_ret(gp, target, sp, avr->cycle);
    else if (opcode == 0x9518)
        gp_end_interrupt(gp, avr->cycle);
    else if (jumps)
        gp_jump(gp, target, sp, avr->cycle);
}

static void step(avr_t *avr)
{
    bool runs = avr->state == cpu_Running;
    unsigned pc = avr->pc, nested = avr->interrupts.running_ptr;
    if (runs)
        gp_at(gp, gp_site_at(gp, pc), avr->cycle);
    avr_run(avr);

    /* simavr enters a pending interrupt at the end of the same step. Its stack then has the PC. */
    unsigned target = avr->pc, sp = avr->data[R_SPL] | avr->data[R_SPH] << 8;
    bool entered = avr->interrupts.running_ptr > nested - (nested && runs && word_at(avr, pc) == 0x9518);
    if (entered) {
        target = 0;
        for (int i = 0; i < avr->address_size; i++)
            target = (target << 8) + 2 * avr->data[++sp];
    }
    if (runs)
        report(avr, pc, target, sp);
    if (entered)
        gp_interrupt(gp, avr->pc / avr->vector_size, handler_at(avr, avr->pc), avr->cycle, sp);
}

/* This takes the place of simavr's own, which would wait in real time. */
static void on_sleep(avr_t *avr, avr_cycle_count_t cycles)
{
    (void)cycles;
    gp_halt(gp, avr->cycle);
}

static void on_signal(int number)
{
    interrupted = number;
}

int main(int count, char **arguments)
{
    static elf_firmware_t firmware;
    avr_t *avr = count == 5 && !elf_read_firmware(arguments[2], &firmware) ? avr_make_mcu_by_name(arguments[3]) : NULL;
    if (!avr)
        return fprintf(stderr, "usage: %s OUT.guestprof FIRMWARE.elf MCU HERTZ\n", arguments[0]), 2;
    firmware.frequency = (uint32_t)atol(arguments[4]);
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->sleep = on_sleep;

    gp_options options = GP_OPTIONS_INIT;
    options.unit = "cycles";
    options.ticks_per_second = firmware.frequency;
    options.sp_bits = 16;
    if (!(gp = gp_open(arguments[1], &options)))
        return perror(arguments[1]), 2;
    name_routines(arguments[2]);
    for (int vector = 1; vector < 64; vector++) {
        char name[16];
        snprintf(name, sizeof name, "Vector %d", vector);
        gp_name_interrupt(gp, vector, name);
    }

    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    gp_resume(gp, avr->cycle);
    for (long steps = 1; avr->state != cpu_Done && avr->state != cpu_Crashed && !interrupted; steps++) {
        step(avr);
        if (steps % FLUSH_INSTRUCTIONS == 0)
            gp_flush(gp, avr->cycle);
    }
    if (avr->state == cpu_Crashed)
        gp_fail(gp, "the firmware crashed");
    printf("%llu cycles\n", (unsigned long long)avr->cycle);
    int error = gp_close(gp, avr->cycle);
    if (error)
        fprintf(stderr, "%s: %s\n", arguments[1], strerror(error));
    return error || avr->state == cpu_Crashed;
}
