"""`--live`: a process beside the program, which follows its capture on standard error.

So the view takes none of the program's GIL, and tidies the terminal even after a kill.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from formats import Limits
from tracer.cli.live.options import Options
from tracer.cli.live.screens import Foot, screen_for
from tracer.cli.live.view import show

# It leaves the family first, so that the program's os.wait() never meets it.
_START = """\
import json, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
if hasattr(os, "fork") and os.fork():
    os._exit(0)
sys.path[:], *arguments = json.loads(sys.argv[1])
from tracer.cli.live.companion import main
main(*arguments)
"""
_PATIENCE = 5


class Companion:
    def __init__(self, args: Namespace, name: str) -> None:
        self._options, self._name = Options(args.last, args.budget), name
        self._run = os.getpid()

    @classmethod
    def of(cls, args: Namespace, name: str) -> "Companion | None":
        if not args.live and (args.last or args.budget):
            raise ValueError("--last and --budget need --live")
        return cls(args, name) if args.live else None

    @cached_property
    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="guestprof-"))

    @property
    def spare_capture(self) -> Path:
        """For a run that writes none."""
        return self._folder / "live.guestprof"

    def start(self, capture: Path) -> None:
        arguments = [sys.path, str(self._folder), str(capture), self._name, self._options]
        command = [sys.executable, "-P", "-c", _START, json.dumps(arguments)]
        (self._folder / "wanted").touch()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        if hasattr(os, "fork"):
            process.wait()

    def stop(self) -> None:
        """Returns once the terminal is free."""
        if os.getpid() != self._run:
            return
        (self._folder / "wanted").unlink(missing_ok=True)
        drawing, deadline = self._folder / "drawing", time.monotonic() + _PATIENCE
        while drawing.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        shutil.rmtree(self._folder, ignore_errors=True)


def main(folder: str, capture: str, name: str, options: list[int]) -> None:
    from tracer.cli.live.watch import Watch

    wanted, drawing = Path(folder, "wanted"), Path(folder, "drawing")
    for ending in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if hasattr(signal, ending):
            signal.signal(signal.Signals[ending], lambda *_: sys.exit())
    watch = Watch(capture, Options(*options), Limits())
    try:
        with suppress(OSError):  # The run is over already, or nobody is looking any more.
            drawing.touch()
            show(watch, name, screen_for(sys.stderr, Foot), lambda: not wanted.exists())
    finally:
        drawing.unlink(missing_ok=True)
        killed = watch.ended and not (watch.reader and watch.reader.sealed)
        if killed and wanted.exists():
            shutil.rmtree(folder, ignore_errors=True)
