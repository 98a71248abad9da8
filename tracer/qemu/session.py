"""One run of QEMU, whose rings are read until it ends."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tracer.profiler import Profiler
from tracer.qemu.command import QemuCommand
from tracer.qemu.follower import Follower
from tracer.qemu.images import Images
from tracer.qemu.machine import MachineFollower
from tracer.qemu.program import ProgramFollower
from tracer.qemu.shared import RING_ENDED, RING_FREE, RING_OPEN, Shared
from tracer.qemu.threads import Thread

_NEWEST_VERSION = 5
_BUSY = 1 << 15
"""After fewer words than this, the reader sleeps, and so keeps out of the writer's cache."""
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.0005, 0.008


class Session:
    """`options` go to GuestCpu."""

    def __init__(
        self, command: QemuCommand, images: Images, count_memory: bool, **options: Any
    ) -> None:
        self._command, self._images, self._options = command, images, options
        self._count_memory = count_memory
        self._follower: Follower | None = None
        self._threads: dict[int, Thread] = {}
        self.problem: str | None = None
        """Why the profile lacks a part of the run."""

    def run(self, profiler: Profiler) -> int:
        """Returns QEMU's status, which is negative after a signal."""
        command, shared = self._command, Shared()
        fields, target = shared.fields, command.target
        fields.family, fields.is_system = target.family, command.is_system
        fields.sigaction, fields.sigreturn, fields.mapping, fields.execve = target[2:]
        fields.counts_memory = self._count_memory
        with ExitStack() as stack:
            process = subprocess.Popen(command.with_plugin(shared.descriptor), close_fds=False)
            stack.enter_context(_passing_signals_to(process))
            stack.callback(process.wait)
            stack.callback(shared.close)
            stack.callback(lambda: self._follower.detach() if self._follower else None)
            self._read_until_end(shared, profiler, process)
        if fields.version > _NEWEST_VERSION:
            raise ValueError(
                f"{command.name} has version {fields.version} of the plugin API,"
                f" and guestprof knows 1 to {_NEWEST_VERSION}"
            )
        if not fields.translations:
            self.problem = f"{command.name} ran no guest code"
            if not (command.program or command.is_system):
                self.problem += "; give it the path of an ELF file, and no script or bare name"
        elif fields.overflowed:
            self.problem = "the guest had too many threads at once, or too much code, to follow"
        return process.returncode

    def _read_until_end(
        self, shared: Shared, profiler: Profiler, process: "subprocess.Popen[bytes]"
    ) -> None:
        sleep, has_ended = _SHORTEST_SLEEP, False
        while not has_ended:
            has_ended, words = process.poll() is not None, 0
            rings = shared.fields.rings
            in_use = [i for i in range(shared.fields.rings_used) if rings[i].state >= RING_OPEN]
            for index in sorted(in_use, key=lambda index: rings[index].order):
                words += self._read_ring(shared, profiler, index, has_ended)
            if words < _BUSY and not has_ended:
                sleep = _SHORTEST_SLEEP if words else min(2 * sleep, _LONGEST_SLEEP)
                time.sleep(sleep)

    def _read_ring(self, shared: Shared, profiler: Profiler, index: int, has_ended: bool) -> int:
        """Returns how many words it has taken."""
        ring = shared.fields.rings[index]
        is_last = has_ended or ring.state == RING_ENDED or _is_gone(ring.process)
        start, end = ring.tail, ring.head
        if end > start or (is_last and index in self._threads):
            follower = self._follower = self._follower or self._new_follower(shared, profiler)
            if index not in self._threads:
                self._threads[index] = follower.add_thread(ring)
            follower.follow(self._threads[index], index, end, is_last)
            if is_last:
                follower.end(self._threads.pop(index))
        taken: int = ring.tail - start
        if is_last and not has_ended:
            ring.state = RING_FREE
        return taken

    def _new_follower(self, shared: Shared, profiler: Profiler) -> Follower:
        self._images.place_program(shared.fields.start_code)
        architecture = self._command.target.architecture
        if self._command.is_system:
            handlers = self._command.handlers
            return MachineFollower(
                shared, profiler, architecture, self._images, handlers, **self._options
            )
        return ProgramFollower(shared, profiler, architecture, self._images, **self._options)


def _is_gone(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@contextmanager
def _passing_signals_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """It is for the guest to say what a signal does. A terminal sends its keys to both of us."""

    def pass_on(number: int, frame: object) -> None:
        if number in (signal.SIGTERM, signal.SIGHUP) or not _is_in_foreground():
            process.send_signal(number)

    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, pass_on))
        yield


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
