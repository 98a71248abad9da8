/* The few functions of QEMU's plugin API that we call, written from QEMU's documentation.
 * They are the same in versions 1 to 5 of the API. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

typedef uint64_t PluginId;
typedef struct Translation Translation;
typedef struct Instruction Instruction;

typedef struct {
    const char *target;
    int oldest_version, version;
} QemuInfo;

enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };

typedef void OnCpu(PluginId, unsigned cpu);
typedef void OnAccess(unsigned cpu, uint32_t access, uint64_t address, void *data);
typedef void OnSyscall(PluginId, unsigned cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                       uint64_t, uint64_t);

#pragma GCC visibility push(default)
void qemu_plugin_register_vcpu_init_cb(PluginId, OnCpu *);
void qemu_plugin_register_vcpu_exit_cb(PluginId, OnCpu *);
void qemu_plugin_register_vcpu_tb_trans_cb(PluginId, void (*)(PluginId, Translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(Translation *, void (*)(unsigned cpu, void *data), int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(Instruction *, OnAccess *, int registers, int accesses, void *data);
void qemu_plugin_register_vcpu_syscall_cb(PluginId, OnSyscall *);
void qemu_plugin_register_vcpu_syscall_ret_cb(PluginId, void (*)(PluginId, unsigned cpu, int64_t number, int64_t result));
size_t qemu_plugin_tb_n_insns(const Translation *);
uint64_t qemu_plugin_tb_vaddr(const Translation *);
Instruction *qemu_plugin_tb_get_insn(const Translation *, size_t index);
size_t qemu_plugin_insn_size(const Instruction *);
uint64_t qemu_plugin_insn_vaddr(const Instruction *);
void *qemu_plugin_insn_haddr(const Instruction *);
char *qemu_plugin_insn_disas(const Instruction *);
bool qemu_plugin_mem_is_store(uint32_t access);
uint64_t qemu_plugin_start_code(void);
/* Up to version 2 it takes the instruction alone, and returns its bytes. Later it copies them. */
const void *qemu_plugin_insn_data(const Instruction *, void *copy, size_t size);
#pragma GCC visibility pop
