"""The samplers that run by the host's clock never harm the host."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import weakref
from pathlib import Path

import pytest

import tracer
from tests.support import PROJECT, run_script

native = pytest.mark.skipif(not tracer.NativeSampler.supported(), reason="needs Linux and C")
MAKERS = [
    "tracer.StackSampler(rate=10_000)",
    pytest.param(
        "(vars(tracer.samplers.signals).pop('Ticker', 0), tracer.StackSampler(rate=10_000))[1]",
        id="at_boundary",
    ),
    pytest.param("tracer.NativeSampler(100, 'wall')", marks=native),
]

PRELUDE = """
import os, signal, sys, threading, time, tracer

def work(sampler, samples=20):
    goal = sampler.overview().taken + samples
    while sampler.overview().taken < goal:
        sum(range(10_000))
"""


def run_alone(maker, script):
    """Runs `script` in a process of its own, which must end quietly, and returns its output."""
    code = f"{PRELUDE}\nsampler = {maker}\n{textwrap.dedent(script)}"
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=PROJECT)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@pytest.mark.parametrize("maker", MAKERS)
class TestEachSampler:
    def test_starting_twice_is_an_error_and_any_thread_may_stop(self, maker):
        with eval(maker, {"tracer": tracer}) as sampler:
            with pytest.raises(RuntimeError, match="already running"):
                sampler.start()
            assert sampler.running
            thread = threading.Thread(target=sampler.stop)
            thread.start()
            thread.join()
            assert not sampler.running

    @pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
    def test_a_forked_child_starts_stopped_and_empty(self, maker):
        script = """
            interval = sys.getswitchinterval()
            sampler.start()
            for _ in range(5):
                work(sampler)
                if os.fork() == 0:
                    assert (sampler.running, sampler.overview().taken) == (False, 0)
                    assert sys.getswitchinterval() == interval
                    with sampler:
                        work(sampler)
                    sys.exit(7)
                print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
            work(sampler)
        """
        assert run_alone(maker, script) == ["7"] * 5

    def test_the_interpreter_may_exit_while_it_runs(self, maker):
        script = """
            threading.Thread(target=work, args=(sampler, 10**9), daemon=True).start()
            sampler.start()
            work(sampler)
            print(sampler.running)
        """
        assert run_alone(maker, script) == ["True"]

    def test_a_signal_handler_may_stop_it(self, maker):
        script = """
            signal.signal(signal.SIGINT, lambda *_: sampler.stop())
            sampler.start()
            with sampler._lock:  # As when the signal arrives during a snapshot.
                time.sleep(0.3)
                signal.raise_signal(signal.SIGINT)
            print(sampler.running)
        """
        assert run_alone(maker, script) == ["False"]

    def test_threads_may_race_to_start_stop_and_read_it(self, maker):
        script = """
            interval = sys.getswitchinterval()
            def churn():
                for _ in range(100):
                    try:
                        sampler.start()
                    except RuntimeError as error:
                        assert "already running" in str(error)
                    sum(range(10_000))
                    sampler.overview()
                    sampler.stop()
            threads = [threading.Thread(target=churn) for _ in range(4)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            print(sampler.running, sys.getswitchinterval() == interval)
        """
        assert run_alone(maker, script) == ["False", "True"]

    def test_nothing_is_left_behind(self, maker):
        timers = Path("/proc/self/timers")
        before = set(threading.enumerate()), timers.exists() and timers.read_text()
        references = []
        for _ in range(200):
            with eval(maker, {"tracer": tracer}) as sampler:
                references.append(weakref.ref(sampler))
        del sampler
        gc.collect()
        assert not any(reference() for reference in references)
        assert (set(threading.enumerate()), timers.exists() and timers.read_text()) == before


@native
def test_a_signal_that_is_pending_at_stop_does_not_kill():
    script = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        with sampler:
            while not signal.sigpending():
                pass
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
        print(sampler.overview().taken)
    """
    assert run_alone("tracer.NativeSampler(50, 'wall')", script) == ["0"]


def test_sampling_does_not_keep_a_returned_frames_variables():
    class Texture:
        pass

    def draw():
        texture = Texture()
        while sampler.overview().taken < 5:
            pass
        return weakref.ref(texture)

    gc.disable()
    try:
        with tracer.StackSampler() as sampler:
            texture = draw()
        assert texture() is None
    finally:
        gc.enable()


def test_garbage_collection_during_a_sample_does_not_deadlock():
    """Freeing a threading.local takes the lock that sys._current_frames holds."""
    script = """
        import gc
        def litter(threshold):
            gc.collect(0)
            gc.set_threshold(threshold)
            garbage = [threading.local()]
            garbage.append(garbage)
            del garbage
            time.sleep(0.001)
        with sampler:
            for turn in range(400):
                litter(turn % 20 + 1)
        print(gc.isenabled())
    """
    assert run_alone(MAKERS[0], script) == ["True"]


@pytest.mark.parametrize("maker", MAKERS)
def test_no_use_of_signals_kills_the_process_or_ends_the_sampling(maker):
    script = """
        sys.unraisablehook = lambda _: None  # Python reports a signal that outlives its handler.
        sampler.start()
        for number in (signal.SIGPROF, signal.SIGURG):
            old = signal.signal(number, lambda *_: None)
            time.sleep(0.01)
            signal.signal(number, old)
            work(sampler)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        work(sampler)
        os.execv(sys.executable, ["python", "-c", "import time; time.sleep(0.05); print('alive')"])
    """
    assert run_alone(maker, script) == ["alive"]


@native
@pytest.mark.parametrize(
    "deafen",
    [
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])",
        "signal.signal(signal.SIGURG, lambda *_: print('ours'))",
    ],
)
def test_a_thread_that_does_not_take_the_signal_is_still_sampled(deafen):
    script = f"""
        {deafen}
        with sampler:
            work(sampler, 200)
        print(sampler.threads()[0].samples >= 100)
    """
    assert run_alone(MAKERS[0], script) == ["True"]


def test_the_stack_sampler_cuts_no_sleep_in_c_short():
    script = """
        import ctypes
        with sampler:
            released = [(sum(range(2000)), ctypes.CDLL(None).usleep(200))[1] for _ in range(1000)]
        print(set(released))
    """
    assert run_alone(MAKERS[0], script) == ["{0}"]


def test_frames_of_every_kind_may_come_and_go_during_a_sample():
    script = """
        import asyncio, formats, greenlet
        class Made:
            def __init__(self, n): self.n = n and Made(n - 1)
        def numbers(n):
            yield from numbers(n - 1) if n else (1, 2)
        def throw(n):
            try: return list(map(throw, [n - 1])) if n else 1 / 0
            finally: exec(compile("pass", "<new>", "exec"))
        async def task(n): return await (task(n - 1) if n else asyncio.sleep(0))
        def churn():
            Made(300), sum(numbers(30)), asyncio.run(task(20))
            if "ASAN_OPTIONS" not in os.environ:  # It takes a copied stack for an overflow.
                greenlet.greenlet(lambda: Made(50)).switch()
            try: throw(30)
            except ZeroDivisionError: pass
        end = time.monotonic() + 0.7
        with sampler:
            while time.monotonic() < end:
                threads = [threading.Thread(target=churn) for _ in range(3)]
                [thread.start() for thread in threads], churn(), [t.join() for t in threads]
        names = {spot.location.method for spot in formats.hot_spots(sampler.snapshot())}
        print("churn" in names, all(n.strip("<>").isidentifier() for n in names))
    """
    assert run_alone(MAKERS[0], script) == ["True", "True"]


def test_it_samples_greenlets_whether_gevent_patches_first_or_later():
    for before, after in ("patch_all()", ""), ("", "patch_all()"):
        script = f"""
            from gevent.monkey import patch_all
            {before}
            import gevent, tracer
            with tracer.StackSampler() as sampler:
                {after}
                while sampler.overview().taken < 20:
                    gevent.spawn(lambda: sum(range(100_000))).join()
            print(max(sampler.threads(), key=lambda thread: thread.samples).name)
        """
        assert run_script(script) == "MainThread\n"
