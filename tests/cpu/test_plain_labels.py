"""A symbol file that marks no routines gives the tree of one that does."""

import pytest
from py65.devices.mpu6502 import MPU

import tracer
from tests.support import tree
from tests.symbols.toolchains import run

SOURCE = """
BUFLEN = main + 1
LIMIT = work + 4
.proc reset
    jmp main
    .res 5
.endproc
.proc helper
    ldy #2
again: dey
    bne again
    rts
.endproc
.proc main
    ldx #4
    jsr helper
loop: jsr work
    jsr state
    dex
    bne loop
    jsr shared
    jsr lead_in
    jmp finish
.endproc
.proc work
    txa
    and #1
    beq even
    lda #1
    jmp done
even: lda #2
done: ldy #3
    jmp test
body: nop
test: dey
    bne body
    jmp helper
.endproc
.proc state
    lda #>(handler - 1)
    pha
    lda #<(handler - 1)
    pha
    rts
.endproc
.proc lead_in
    nop
.endproc
.proc shared
    rts
.endproc
.proc handler
    cpx #2
    bcc skip
    nop
skip: rts
.endproc
.proc finish
stay: jmp stay
.endproc
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    (folder / "a.s").write_text(SOURCE)
    run(folder, "cl65 -t none --start-addr 0x600 -g -Ln a.lbl -Wl --dbgfile,a.dbg -o a.bin a.s")
    return folder


def profile(folder, name):
    mpu, code = MPU(pc=0x600), (folder / "a.bin").read_bytes()
    mpu.memory[0x600 : 0x600 + len(code)] = code
    profiler = tracer.Profiler(tracer.CycleClock(1000))
    with tracer.adapters.py65.attach(
        mpu, profiler, tracer.Symbols.load(folder / name), entry=0x600
    ):
        for _ in range(300):
            mpu.step()
    assert not profiler.snapshot().notices
    return tree(profiler)


def test_constants_and_branch_labels_split_nothing(folder):
    sized, plain = profile(folder, "a.dbg"), profile(folder, "a.lbl")
    plain = {path.replace("stay", "finish"): row for path, row in plain.items()}
    assert plain == sized
    calls = {path.removeprefix("reset>main>"): row[0] for path, row in sized.items()}
    assert (calls["work>helper"], calls["state>handler"], calls["lead_in>shared"]) == (4, 4, 1)


def test_a_label_that_was_run_into_is_a_routine_once_another_jumps_to_it(tmp_path):
    # main: jsr one; jsr other; 1: jmp 1b.  one: nop.  both: rts.  other: jmp both
    (tmp_path / "a.bin").write_bytes(bytes.fromhex("200906 200b06 4c0606 ea 60 4c0a06"))
    (tmp_path / "a.lbl").write_text("al 0600 .main\nal 0609 .one\nal 060A .both\nal 060B .other\n")
    assert profile(tmp_path, "a.lbl")["main>other>both"] == (1, 6, 6)


def test_with_reported_events_only_a_call_makes_a_routine(tmp_path, profiler):
    (path := tmp_path / "a.lbl").write_text("al 0600 .main\nal 0603 .loop\nal 0610 .draw\n")
    cpu = tracer.GuestCpu(profiler, symbols=tracer.Symbols.load(path), entry=0x600, now=0)
    cpu.call(0x610, 0xFF, 6)
    cpu.ret(0x603, 0xFF, 12)
    cpu.jump(0x603, 0xFF, 15)
    cpu.jump(0x610, 0xFF, 20)
    assert tree(profiler, 30) == {"main": (1, 30, 14), "main>draw": (2, 16, 16)}
