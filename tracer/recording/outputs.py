"""The files that a command writes, and what it says of them."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TextIO

import formats
from formats import Snapshot
from formats.files import Format
from tracer.console import ProgressBar, is_closed_pipe, plain_warnings, say
from tracer.symbols import recorded_symbols

STANDARD = "-"
"""In place of a file's name: standard input or output."""

_HOW_TO_OPEN = {
    "nps": "visualvm --openfile {}",
    "capture": "guestprof show {}",
    "html": "a browser",
    "firefox": "https://profiler.firefox.com",
    "speedscope": "https://speedscope.app",
    "perfetto": "https://ui.perfetto.dev",
    "pprof": "go tool pprof -http=: {}",
    "callgrind": "kcachegrind {}",
    "pstats": "python -m pstats {}",
    "lcov": "genhtml --ignore-errors source -o coverage {}",
    "folded": "flamegraph.pl {}",
}


class Output(NamedTuple):
    name: str
    """As the user gave it."""
    path: Path
    """Absolute, since a profiled program may change folder."""
    format: Format
    options: dict[str, object]

    @property
    def shows_timeline(self) -> bool:
        wanted = "timeline" in self.format.options and self.options.get("timeline", True)
        return bool(wanted) or self.format.name == "capture"

    @property
    def is_file(self) -> bool:
        return self.name != STANDARD and (self.path.is_file() or not self.path.exists())

    def with_sources(self, folders: Sequence[str]) -> "Output":
        """Lets a report show the sources in `folders`."""
        if self.format.name != "html":
            return self
        return self._replace(options={"source_folders": folders, **self.options})

    def with_symbols(self, symbols: object) -> "Output":
        """Lets a coverage file tell of the code that never ran."""
        if self.format.name != "lcov" or symbols is None:
            return self
        return self._replace(options=self.options | {"symbols": symbols})

    def save(self, snapshot: Snapshot, inputs: Iterable[str] = ()) -> None:
        """Refuses to replace one of `inputs`, or a source of the guest."""
        if self.is_file and self.path.exists():
            files = {at.file for tree in snapshot.threads for at in tree.locations}
            files |= {row.site.file for tree in snapshot.threads for row in tree.sites}
            files |= {source.path for source in snapshot.sources.values()} | set(inputs)
            # Only a file of the same name is looked at, as a profile may name a network path.
            names = {self.path.name, self.path.resolve().name}
            for file in files:
                if file and os.path.basename(file) in names:
                    protect(file, [self])
        options = self.options
        if self.format.name == "lcov" and "symbols" not in options:
            options = options | {"symbols": recorded_symbols(snapshot)}
        with plain_warnings(self.name), ProgressBar(f"Writing {self.name}") as bar:
            if not self.is_file:
                bar.hide()
            if self.name == STANDARD:
                self.format.module.write(snapshot, sys.stdout.buffer, **options)
            else:
                formats.save(snapshot, self.path, self.format.name, **options)

    def receipt(self) -> str:
        line = f"Wrote {self.name}"
        if self.path.is_file():
            line += f" ({self.path.stat().st_size:,} bytes)"
        if viewer := _HOW_TO_OPEN.get(self.format.name):
            line += f". Open it with {viewer.format(shlex.quote(self.name))}"
        return line


def protect(name: str, outputs: Iterable[Output]) -> None:
    """Refuses an output that is the input `name`, by whatever path or link."""
    for output in outputs:
        with suppress(OSError):  # What does not exist cannot be overwritten.
            source = os.stat(sys.stdin.fileno() if name == STANDARD else name)
            if os.path.samestat(source, output.path.stat()):
                raise ValueError(f"{output.name}: it is an input too, and is never overwritten")


def announce(outputs: Sequence[Output], file: TextIO) -> None:
    """Says what was written. It keeps out of a profile that went down a pipe."""
    piped = not all(output.is_file for output in outputs)
    for output in outputs:
        if output.name != STANDARD:
            say(output.receipt(), sys.stderr if piped else file)


def save_all(
    outputs: Sequence[Output],
    snapshot: Snapshot,
    file: TextIO,
    streamed: Output | None = None,
    inputs: Sequence[str] = (),
    recorded: bool = False,
) -> None:
    """Saves and announces each output but `streamed`, which is there already.

    One that fails does not stop the others. A snapshot that was just `recorded` exists nowhere
    else, so it is then kept in another folder.
    """
    saved, problems = [], []
    for output in outputs:
        try:
            if output is not streamed:
                output.save(snapshot, inputs)
            saved.append(output)
        except (OSError, ValueError, MemoryError, OverflowError) as error:
            if is_closed_pipe(error) and len(outputs) == 1:
                raise
            cause = getattr(error, "strerror", None) or str(error) or "out of memory"
            cause = "its reader has gone" if is_closed_pipe(error) else cause
            problems.append(f"{output.name}: {cause.removeprefix(f'{output.name}: ')}")
    announce(saved, sys.stderr if any(not output.is_file for output in outputs) else file)
    if problems:
        if recorded and not any(output.format.name == "capture" for output in saved):
            problems.append(rescue(snapshot))
        raise ValueError("; ".join(problems))


def rescue(snapshot: Snapshot) -> str:
    """Saves a capture in the first folder that takes it, and returns a message that says where."""
    import tempfile  # It is slow to import.

    for folder in tempfile.gettempdir, Path.home, Path.cwd:
        with suppress(OSError, RuntimeError, MemoryError):
            # Only its owner can read it, as others may share that folder.
            descriptor, path = tempfile.mkstemp(".guestprof", "rescued-", folder())
            with ExitStack() as on_failure:
                on_failure.callback(os.unlink, path)
                with open(descriptor, "wb") as file:
                    formats.save(snapshot, file, "capture")
                on_failure.pop_all()
            return f"the run is kept in {path}"
    return "no other folder could take the run either"
