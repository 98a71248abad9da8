"""Control flow that breaks a plain shadow stack. Stacks here grow down by 2 a call."""

import random
from itertools import pairwise

import pytest

import formats
from tests.support import tree, trees
from tracer import GuestCpu, Profiler, Symbols, TraceError

F, G, H, LOOP = 0x1000, 0x2000, 0x3000, 0x4000
SYMBOLS = {F: ("f", 0x100), G: ("g", 0x100), H: ("h", 0x100), LOOP: ("loop", 0x100)}


@pytest.fixture
def cpu(profiler):
    return GuestCpu(profiler, symbols=SYMBOLS, entry="top", interrupts={0xFFFA: "NMI"}, sp_bits=8)


def totals(profiler):
    """(calls, total time) by path, below the top frame."""
    return {path[4:]: row[:2] for path, row in trees(profiler)["Main"].items() if path != "top"}


def notices(profiler):
    return profiler.snapshot().notices


def test_without_symbols_frames_are_addresses(profiler):
    cpu = GuestCpu(profiler)
    cpu.call(0xC0DE, 0xFF, 6)
    cpu.ret(0x203, 0xFF, 20)
    assert tree(profiler, 25) == {"<outside>": (1, 25, 11), "<outside>>0xc0de": (1, 14, 14)}
    later = formats.rename(profiler.snapshot(), GuestCpu(profiler, symbols={0xC0DE: "f"})._symbols)
    (location,) = {frame.location for frame in later.threads[0].frames[0].children}
    assert (location.method, location.address) == ("f", 0xC0DE)


def test_longjmp_closes_every_frame_that_it_skips(cpu, profiler):
    cpu.call(F, 0xFF, 0)
    for depth in range(3):
        cpu.call(G, 0xFD - 2 * depth, 1 + depth)
    cpu.ret(F + 9, 0xFD, 10)
    cpu.call(H, 0xFD, 11)
    cpu.ret(F + 12, 0xFD, 12)
    assert totals(profiler)["f>g"] == (1, 9) and totals(profiler)["f>h"] == (1, 1)
    assert notices(profiler) == {"frames_unwound": 2}


@pytest.mark.parametrize("symbols", [SYMBOLS, None])
def test_popping_the_return_address_and_jumping_leaks_nothing(profiler, symbols):
    cpu = GuestCpu(profiler, symbols=symbols)
    for now in range(0, 50, 10):
        cpu.call(F, 0xFF, now)
        cpu.call(G, 0xFD, now + 1)
        cpu.jump(0x200, 0xFF, now + 4)
    assert list(tree(profiler).values())[1:] == [(5, 20, 5), (5, 15, 15)]
    assert notices(profiler) == {"frames_unwound": 10}


def test_a_deep_stack_is_reset(cpu, profiler):
    for depth in range(110):
        cpu.call(F, 0xFF - 2 * depth, 0)
    cpu.call(G, 0xFF, 1)
    assert "g" in totals(profiler) and notices(profiler) == {"frames_unwound": 110}


def test_a_return_used_as_a_jump(cpu, profiler):
    cpu.call(F, 0xFF, 0)
    cpu.ret(G, 0xFD, 10)
    cpu.ret(0x203, 0xFF, 15)
    assert totals(profiler) == {"f": (1, 15), "f>g": (1, 5)}
    assert notices(profiler) == {"unmatched_returns": 1}


def test_inline_arguments_with_a_call_while_the_address_is_pulled(cpu, profiler):
    cpu.call(F, 0xFF, 0)
    cpu.call(G, 0xFF, 11, pc=F + 8)
    cpu.ret(F + 11, 0xFF, 20)
    cpu.jump(F + 20, 0xFF, 25)
    cpu.ret(0x210, 0xFF, 41)
    assert totals(profiler) == {"f": (1, 41), "f>g": (1, 9)} and not notices(profiler)


def test_a_stack_pointer_that_wraps(cpu, profiler):
    for now, (target, sp) in enumerate([(F, 0x03), (G, 0x01), (H, 0xFF), (F, 0xFD)]):
        cpu.call(target, sp, now)
    for now, sp in enumerate([0xFD, 0xFF, 0x01, 0x03], 4):
        cpu.ret(0, sp, now)
    assert totals(profiler) == {"f": (1, 7), "f>g": (1, 5), "f>g>h": (1, 3), "f>g>h>f": (1, 1)}
    assert not notices(profiler)


def test_tail_calls_nest_and_a_jump_to_the_own_entry_is_a_loop(cpu, profiler):
    for start in (0, 10):
        cpu.call(F, 0xFF, start)
        cpu.jump(F, 0xFD, start + 1)
        cpu.jump(G, 0xFD, start + 2)
        cpu.jump(G + 4, 0xFD, start + 3)
        cpu.ret(0x203, 0xFF, start + 7)
    assert totals(profiler) == {"f": (2, 14), "f>g": (2, 10)} and not notices(profiler)


def test_a_jump_back_into_the_routine_ends_its_tail_call(cpu, profiler):
    cpu.call(F, 0xFF, 0)
    cpu.jump(G, 0xFD, 2)
    cpu.jump(F + 9, 0xFD, 5)
    cpu.ret(0x203, 0xFF, 9)
    assert totals(profiler) == {"f": (1, 9), "f>g": (1, 3)}


def test_without_symbols_what_was_called_is_a_tail_call_later(profiler):
    cpu = GuestCpu(profiler, entry="top")
    cpu.call(G, 0xFF, 0)
    cpu.ret(0, 0xFF, 1)
    cpu.call(F, 0xFF, 1)
    cpu.jump(G, 0xFD, 2)
    cpu.ret(0, 0xFF, 5)
    assert totals(profiler)["0x1000>0x2000"] == (1, 3)


def test_an_endless_cycle_of_tail_jumps_does_not_grow_the_tree(cpu, profiler):
    cpu.call(F, 0xFF, 0)
    for now in range(1, 3000):
        cpu.jump((F, G, H)[now % 3], 0xFD, now)
    assert totals(profiler) == {"f": (1000, 2999), "f>g": (1000, 1999), "f>g>h": (1000, 999)}


def test_a_threaded_interpreter_has_a_small_tree_with_exact_counts(profiler):
    handlers = {0x100 * n: f"op{n}" for n in range(1, 21)}
    cpu = GuestCpu(profiler, symbols=handlers)
    order = random.Random(1).choices(list(handlers), k=20_000)
    cpu.call(0x9000, 0xFF, 0)
    for now, target in enumerate(order):
        cpu.jump(target, 0xFD, now)
    (thread,) = profiler.snapshot().threads
    assert len(list(thread.walk())) < 100
    assert sum(thread.calls) == 3 + sum(a != b for a, b in pairwise(order))


def test_a_link_register_machine(cpu, profiler):
    cpu.call(F, 0x80, 0, pc=0x100, return_to=0x104)
    cpu.call(G, 0x80, 1, pc=F + 4, return_to=F + 8)
    cpu.jump(G + 8, 0x80, 2)
    cpu.jump(H, 0x80, 3)
    cpu.jump(F + 8, 0x80, 6)
    cpu.call(G, 0x80, 7, pc=F + 8, return_to=F + 12)
    cpu.ret(0x104, 0x80, 9)
    assert totals(profiler) == {"f": (1, 9), "f>g": (2, 7), "f>g>h": (1, 3)}
    assert notices(profiler) == {"frames_unwound": 1}


def test_a_return_that_also_pops_its_arguments(cpu, profiler):
    cpu.call(F, 0x80, 0, return_to=0x105)
    cpu.ret(0x105, 0x88, 5)
    assert totals(profiler) == {"f": (1, 5)} and not notices(profiler)


def test_attaching_in_mid_run(cpu, profiler):
    for sp in (0xF0, 0xF2, 0xF4):
        cpu.ret(0x500, sp, 0)
    cpu.call(F, 0xF4, 10)
    cpu.ret(0x503, 0xF4, 15)
    assert totals(profiler) == {"f": (1, 5)} and notices(profiler) == {"unmatched_returns": 3}


def test_banks_tell_routines_at_one_address_apart(profiler):
    bank = 1
    symbols = {(1, 0x4000): "level", (2, 0x4000): "song"}
    cpu = GuestCpu(profiler, symbols=symbols, bank_of=lambda address: bank, entry="top")
    for now, bank in enumerate([1, 2, 1, 3]):  # noqa: B007
        cpu.call(0x4000, 0xFF, now)
        cpu.ret(0, 0xFF, now + 1)
    assert totals(profiler) == {"level": (2, 2), "song": (1, 1), "0x4000": (1, 1)}
    assert [f.location.bank for f in profiler.snapshot().threads[0].walk()] == [None, 1, 2, 3]


def test_interrupts_nest_and_the_interrupted_routine_is_not_charged(cpu, profiler):
    cpu.call(F, 0xFF, 0)
    cpu.interrupt(0xFFFA, G, 40)
    cpu.interrupt(0x38, H, 45)
    cpu.interrupt(0xFFFA, G, 47)
    cpu.end_interrupt(48)
    cpu.end_interrupt(50)
    cpu.end_interrupt(70)
    cpu.ret(0, 0xFF, 100)
    cpu.end_interrupt(100)
    assert trees(profiler) == {
        "Main": {"top": (1, 70, 0), "top>f": (1, 70, 70)},
        "NMI": {"g": (2, 26, 26)},
        "0x38": {"h": (1, 4, 4)},
    }
    assert notices(profiler) == {"unmatched_interrupt_ends": 1}


def test_a_handler_that_never_returns(cpu, profiler):
    for now in range(0, 100, 10):
        cpu.interrupt(0xFFFA, G, now, sp=0xF0)
        cpu.jump(0x200, 0xFF, now + 3)
    assert trees(profiler)["NMI"] == {"g": (10, 30, 30)}
    for _ in range(1000):
        cpu.interrupt(1, G, 100)
    assert notices(profiler) == {"interrupts_abandoned": 10 + 1000 - 64}


def test_halted_time_is_idle_and_no_part_of_a_video_frames_work(cpu, profiler):
    for start in range(0, 3000, 1000):
        cpu.call(F, 0xFF, start)
        cpu.ret(0, 0xFF, start + 300)
        cpu.halt(start + 300)
        cpu.halt(start + 400)
        profiler.vsync(start + 1000)
    assert totals(profiler) == {"f": (3, 900)}
    assert trees(profiler)["<idle>"] == {"<idle>": (3, 2100, 2100)}
    assert profiler.snapshot().video_frames.work == (300, 300, 300)


def test_tasks_have_trees_of_their_own_and_may_change_in_a_handler(profiler):
    cpu = GuestCpu(profiler, "A", SYMBOLS)
    cpu.call(F, 0x8FF, 0)
    cpu.switch_task("B", 10)
    cpu.call(G, 0xFFF, 10)
    cpu.interrupt(8, H, 60)
    cpu.switch_task("A", 61)
    cpu.end_interrupt(62)
    cpu.ret(0, 0x8FF, 67)
    threads = profiler.snapshot().threads
    assert [(t.name, t.total_time) for t in threads] == [("A", 15), ("B", 50), ("0x8", 2)]
    assert not notices(profiler)


@pytest.mark.parametrize("restart_at", [0, 1_000_000])
def test_a_loaded_save_state_charges_nothing(cpu, profiler, restart_at):
    cpu.call(F, 0xFF, 100)
    cpu.interrupt(0xFFFA, G, 110)
    cpu.reset(115, restart_at)
    cpu.call(H, 0x80, restart_at + 2)
    cpu.ret(0, 0x80, restart_at + 5)
    assert totals(profiler) == {"f": (1, 10), "h": (1, 3)} and not notices(profiler)
    assert sum(thread.total_time for thread in profiler.snapshot().threads) == 120


def test_it_carries_on_after_stop_clear_and_exit_all(clock, profiler):
    profiler.stop()
    cpu = GuestCpu(profiler, symbols=SYMBOLS, entry="top")
    cpu.call(F, 0xFF, 5)
    profiler.start(10)
    cpu.call(G, 0xFD, 12)
    assert tree(profiler, 15) == {"top": (0, 5, 2), "top>g": (1, 3, 3)}
    profiler.exit_all(15)
    profiler.clear()
    cpu.call(H, 0xFB, 15)
    cpu.ret(0, 0xFB, 19)
    assert tree(profiler) == {"top": (1, 4, 0), "top>h": (1, 4, 4)}


def test_it_never_raises_into_the_emulator(profiler):
    cpu = GuestCpu(profiler, bank_of=lambda address: 1 // 0, entry="top")
    cpu.call(None, 0xFF, 1)
    cpu.call(F, 0xFF, 1.5)
    cpu.ret(0, "sp", 2)
    cpu.interrupt("NMI", None)
    cpu.halt("soon")
    cpu.call(1 << 63, (1 << 64) - 8, 3)
    cpu.ret(0, (1 << 64) - 8, 5)
    assert totals(profiler) == {"0x8000000000000000": (1, 2)}
    assert notices(profiler) == {"bad_events": 5, "name_failed": 2}


def test_our_own_errors_are_not_counted_as_the_callers(profiler):
    symbols = Symbols(SYMBOLS)
    cpu = GuestCpu(profiler, symbols=symbols)
    symbols._image = None
    cpu.call(F, 0xFF, 1)
    assert notices(profiler) == {"own_errors": 1}


def test_a_subclass_may_use_any_names_or_forget_to_start(profiler):
    class Console(GuestCpu):
        def __init__(self, starts):
            if starts:
                super().__init__(profiler, entry="top")
            self._frames = self._thread = self._callees = self._guide = 1

    Console(True).call(F, 0xFF, 1)
    assert totals(profiler) == {"0x1000": (1, 0)}
    with pytest.raises(TraceError, match="__init__"):
        Console(False).call(F, 0xFF, 1)
    with pytest.raises(TraceError, match="only once"):
        Console(True).__init__(True)


@pytest.mark.parametrize("handler_sp", [0x7FF0, 0x100, 0xF000])
def test_a_handler_may_push_nothing_or_have_a_stack_of_its_own(profiler, handler_sp):
    cpu = GuestCpu(profiler, symbols=SYMBOLS, interrupts={1: "IRQ"})
    cpu.call(F, 0x8000, 0)
    cpu.interrupt(1, 0x18, 10, sp=0x7FF0)
    cpu.jump(G, handler_sp, 11)
    cpu.call(H, handler_sp, 20, G + 4, G + 8)
    cpu.ret(G + 8, handler_sp, 100)
    cpu.end_interrupt(110)
    assert trees(profiler)["IRQ"]["0x18>g>h"] == (1, 80, 80) and not notices(profiler)
    assert trees(profiler)["IRQ"]["0x18"] == (1, 100, 1)


def test_a_handler_goes_on_after_it_has_switched_to_a_higher_stack(profiler):
    cpu = GuestCpu(profiler, "A", SYMBOLS, sp_bits=16)
    cpu.interrupt(8, H, 10, sp=0x8000)
    cpu.switch_task("B", 11)
    cpu.call(G, 0x8080, 12)
    cpu.ret(H + 9, 0x8080, 15)
    cpu.ret(F + 9, 0x8082, 20)
    threads = profiler.snapshot(25).threads
    assert [(t.name, t.total_time) for t in threads] == [("A", 10), ("0x8", 10), ("B", 5)]
    assert not notices(profiler)


def test_a_long_chain_of_tail_jumps_comes_full_circle(clock):
    profiler = Profiler(clock, max_depth=4000)
    cpu = GuestCpu(profiler, symbols={16 * n: f"b{n}" for n in range(1, 3001)})
    cpu.call(16, 0x7F00, 0)
    for now in range(1, 6000):
        cpu.jump(16 * (1 + now % 3000), 0x7EFC, now)
    assert list(profiler.snapshot().threads[0].calls) == [1] + [2] * 3000
