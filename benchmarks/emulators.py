"""What following a guest CPU costs in real emulators."""

import cProfile
import io
import os
import subprocess
import tempfile
from pathlib import Path

import tracer
from benchmarks.harness import best_times, fresh, resident_megabytes, row, workload
from benchmarks.hooks import under_cprofile
from tests.adapters import test_pyboy
from tests.adapters.bare_machine import BareMachine
from tests.cpu.test_step import under_skoolkit
from tests.guests import BARE, build, firmware, sim65_program, z80_program
from tracer.emulators.mos6502 import assemble

CALL_HEAVY = "main: jsr f \n inx \n jmp main \n f: jsr g \n rts \n g: nop \n rts"
"""Five of its seven instructions are calls, returns and jumps."""
WITH_SITES = {"attached": False, "with sites": True}


def call_heavy():
    mpu = fresh("py65.devices.mpu6502", "py65").MPU(pc=0x8000)
    code, _ = assemble(CALL_HEAVY, 0x8000)
    mpu.memory[0x8000 : 0x8000 + len(code)] = code
    return mpu


def decorated_handlers():
    plain, traced, attached = call_heavy(), call_heavy(), call_heavy()
    traced.instruct = list(map(tracer.Profiler().trace, traced.instruct))
    tracer.adapters.py65.attach(attached, tracer.Profiler(tracer.CycleClock(10**6)))
    jobs = {
        "plain": workload("stepping", plain),
        "traced": workload("stepping", traced),
        "attached": workload("stepping", attached),
    }
    jobs["peer"] = under_cprofile(workload("stepping", call_heavy()))
    best = best_times(jobs, rounds=150)
    row("py65, every handler decorated / untraced", best["traced"] / best["plain"], at_most=1.15)
    row("py65 attached / untraced, a loop of calls alone", best["attached"] / best["plain"])
    row("py65 under cProfile / untraced", best["peer"] / best["plain"])


def c_program(folder):
    """The program runs again and again on one CPU. The first run also decodes its code."""
    sim65_program(folder)
    symbols = tracer.Symbols.load(folder / "prog.lbl", folder / "prog.dbg")

    def job(sites, afresh):
        load = fresh("tracer.emulators.mos6502", "py65").load_image
        machine = None

        def run():
            nonlocal machine
            new = load(folder / "prog", lambda _: io.BytesIO())
            if machine is None or afresh:
                machine, profiler = new, tracer.Profiler(tracer.CycleClock(10**6))
                if sites is not None:
                    tracer.adapters.py65.attach(new.mpu, profiler, symbols, sites=sites)
            machine.mpu.reset()
            machine.mpu.memory[:], machine.mpu.pc = new.mpu.memory, new.mpu.pc
            machine.run(10**7)

        return run

    for afresh in (False, True):
        jobs = {name: job(sites, afresh) for name, sites in {"plain": None, **WITH_SITES}.items()}
        best, which = best_times(jobs, rounds=30), "the first run" if afresh else "a later run"
        for name, target in zip(WITH_SITES, (1.20, 1.25), strict=True):
            what = f"py65 {name} / untraced, {which} of fixtures/prog.c"
            row(what, best[name] / best["plain"], at_most=target)


def lines(target, rounds, entry="run"):
    return build(target, "lines.c", f"-O1 -g {BARE} -Wl,-e,{entry} -DROUNDS={rounds}")


def under_unicorn(target, source, path):
    machines = {name: BareMachine(target, path) for name in ("plain", *WITH_SITES)}
    for name, sites in WITH_SITES.items():
        machines[name].attach(sites=sites)
    best = best_times({name: machine.run for name, machine in machines.items()}, rounds=40)
    for name, most in zip(WITH_SITES, (1.5, 1.7), strict=True):
        row(
            f"unicorn {name} / no hook, {source} on {target}",
            best[name] / best["plain"],
            at_most=most,
        )


def beside_callgrind(folder):
    def whole_run():
        machine = BareMachine("x86-64", lines("x86-64", 400))
        profiler, _ = machine.attach(sites=True)
        machine.run()
        profiler.snapshot()

    def callgrind():
        """Its CPU time, which is not this process's."""
        command = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={folder}/out"]
        command.append(lines("x86-64", 400, "_start"))
        before = sum(os.times()[2:4])
        subprocess.run(command, check=True)
        return sum(os.times()[2:4]) - before

    best = best_times({"unicorn with sites": whole_run}, rounds=3)
    best["Callgrind"] = min(callgrind() for _ in range(3))
    for name, seconds in best.items():
        row(f"seconds for 104 million instructions of fixtures/lines.c, {name}", seconds)


def memory_over_a_billion():
    machine, peaks = BareMachine("x86-64", lines("x86-64", 400)), []
    _, cpu = machine.attach(sites=True)
    while cpu.now() < 10**9:
        machine.run()
        peaks.append(resident_megabytes())
    row("MB gained from 100 million instructions to a billion", peaks[-1] - peaks[0], at_most=1)


def a_step():
    """The steps of a real Z80 program are played again, so that only their own cost shows."""
    image, steps = (z80_program() / "prog.bin").read_bytes(), []
    recorder = type("Steps", (), {"step": lambda _, *step: steps.append(step), "interrupt": min})()
    under_skoolkit(lambda read: recorder, image, rounds=1)
    steps = [(pc, sp) for pc, sp, _ in steps[:1500]]

    def replay(cpu):
        now = 0
        for _ in range(20):
            for pc, sp in steps:
                now += 4
                cpu.step(pc, sp, now)

    def nothing():
        now = 0
        for _ in range(20):
            for _pc, _sp in steps:
                now += 4

    def calls(function=lambda: None):
        for _ in range(20 * len(steps)):
            function()

    def following(sites):
        symbols = tracer.Symbols.load(z80_program() / "prog.noi")
        options = {"architecture": "z80", "read": image.__getitem__, "sites": sites}
        cpu = tracer.GuestCpu(tracer.Profiler(tracer.CycleClock(10**6)), "", symbols, **options)
        return lambda: replay(cpu)

    jobs = {"a step": following(False), "a step with sites": following(True)}
    peer = {"loop": nothing, "calls": calls, "peer": lambda: cProfile.Profile().runcall(calls)}
    best = best_times(jobs | peer, rounds=100)
    for name in jobs:
        ratio = (best[name] - best["loop"]) / (best["peer"] - best["calls"])
        row(f"{name} / what cProfile adds to a call", ratio, at_most=0.5)


def tail_jumps():
    def chain(length):
        symbols = {16 * number: f"b{number}" for number in range(1, length + 1)}
        cpu = tracer.GuestCpu(tracer.Profiler(tracer.CycleClock(10**6)), symbols=symbols)
        targets = list(symbols) * (30_000 // length)
        return lambda: [cpu.jump(target, 0x7F00, 0) for target in targets]

    best = best_times({"short": chain(200), "long": chain(3000)})
    row("a tail jump in a chain of 3,000 / of 200", best["long"] / best["short"], at_most=2)


def under_pyboy():
    consoles = {name: test_pyboy.game_boy(frames=100) for name in ("plain", *WITH_SITES)}
    for name, sites in WITH_SITES.items():
        test_pyboy.attach(consoles[name], sites=sites)
    for render, how in (False, "without rendering"), (True, "rendering"):
        jobs = {
            name: lambda pyboy=pyboy, render=render: [pyboy.tick(1, render) for _ in range(100)]
            for name, pyboy in consoles.items()
        }
        best = best_times(jobs, rounds=40)
        for name in WITH_SITES:
            row(f"PyBoy {name} / alone, {how}", best[name] / best["plain"], at_most=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        decorated_handlers()
        c_program(Path(scratch))
        for target in ("cortex-m3", "riscv32"):
            under_unicorn(target, "firmware.c", firmware(target, "-O2", rounds=30))
        for target in ("cortex-m3", "riscv32", "x86-64"):
            under_unicorn(target, "lines.c", lines(target, 10))
        beside_callgrind(scratch)
        memory_over_a_billion()
        a_step()
        tail_jumps()
        under_pyboy()
