"""Run a program for a 6502, a Game Boy or a bare-metal CPU, and profile it.

IMAGE is one of these:
  an ELF file      x86, ARM, Cortex-M, AArch64, RISC-V, MIPS or 68000 code, without a chip's devices
  a .gb or .gbc    a Game Boy ROM; its symbol files are found beside it
  anything else    a program for cc65's sim65, or raw 6502 code, with 64 KB of RAM
A program has standard input and output, by semihosting or as under sim65, and no access to files.
The exit status is 1 if the program crashed or got stuck.
"""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from formats import FormatError
from tracer.cli import values
from tracer.cli.inputs import (
    add_limit_argument,
    add_source_argument,
    add_symbols_argument,
    limits_of,
    read_symbols,
    source_folders,
)
from tracer.cli.live import Companion, add_live_arguments
from tracer.cli.machine_options import add_count_argument, add_site_arguments, check_coverage
from tracer.cli.output_options import PURPOSE, add_output_arguments, plan_recorded_outputs
from tracer.console import ProgressBar, complain, say
from tracer.emulators import Emulation, Ending, Outcome, Streams
from tracer.engine import TraceError
from tracer.profiler import CycleClock
from tracer.recording import Recording, failure_of, postponed_signals
from tracer.symbols import Symbols

EXAMPLES = """\
guestprof emulate firmware.elf -o firmware.html
guestprof emulate firmware.elf --call crc32 --arg 0x8000000 --arg 1024
guestprof emulate firmware.elf --device 0x40023800=0x20000 --uart 0x40004000
guestprof emulate game.gb --video-frames 600 --buttons play.txt -o game.html
cl65 -t sim6502 -O -g -Ln prog.lbl -Wl --dbgfile,prog.dbg -o prog prog.c
guestprof emulate prog --symbols prog.lbl --symbols prog.dbg -o prog.html
guestprof emulate game.bin --load 0x600 --cpu 65c02 --cycles 5000000
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help="an ELF file, a ROM or a 6502 program")
    add_symbols_argument(parser)
    add_source_argument(parser)
    add_output_arguments(parser, PURPOSE)
    add_live_arguments(parser)
    add_limit_argument(parser)
    group = parser.add_argument_group("every machine")
    add = group.add_argument
    add("--hz", type=values.rate, help="the clock rate (default: 1000000, or a Game Boy's own)")
    add_site_arguments(group)
    add(
        "--arg",
        action="append",
        metavar="TEXT",
        help="an argument for the program, or a number for --call; may be repeated",
    )
    group = parser.add_argument_group("an ELF file")
    add = group.add_argument
    add_count_argument(group)
    add("--call", metavar="NAME", help="run this function, and not the whole program")
    add("--until", metavar="NAME", help="stop on reaching this function or address")
    add("--instructions", type=values.count, metavar="N", help=_limit_help(_ELF))
    add(
        "--device",
        action="append",
        type=_device,
        metavar="ADDRESS=VALUE",
        help="a read of this address gives that value; may be repeated",
    )
    add(
        "--uart",
        action="append",
        type=_unsigned,
        metavar="ADDRESS",
        help="a byte written here goes to standard output; may be repeated",
    )
    add = parser.add_argument_group("a Game Boy").add_argument
    add("--video-frames", type=values.count, metavar="N", help=_limit_help(_GAME_BOY))
    add("--state", metavar="FILE", help="begin from this save state of PyBoy's")
    add("--buttons", metavar="FILE", help="press buttons by lines such as '90 a+right 30'")
    add = parser.add_argument_group("a 6502").add_argument
    add("--cycles", type=values.count, metavar="N", help=_limit_help(_MOS6502))
    add("--cpu", type=str.lower, choices=["6502", "65c02"], help="default: the image's, or 6502")
    add(
        "--load",
        type=values.address,
        metavar="ADDRESS",
        help="where raw code goes (default: the top of memory, as a ROM)",
    )
    add(
        "--start",
        type=values.address,
        metavar="ADDRESS",
        help="where to begin (default: the image's entry or reset vector, or else its first byte)",
    )


def run(args: Namespace) -> int:
    kind = _kind_of(args)
    beside = _beside(args.image) if kind is _GAME_BOY else []
    args.symbols = args.symbols or ([args.image] if kind is _ELF else _fullest(beside, args))
    inputs = [args.image, *args.symbols, *beside, *filter(None, (args.state, args.buttons))]
    folders = source_folders([args.image, *args.symbols], args.source)
    outputs = [each.with_sources(folders) for each in plan_recorded_outputs(args, inputs)]
    limit = getattr(args, kind.flags[0]) or args.cycles or kind.limit
    bar = ProgressBar(f"Running {args.image}", limit)

    if live := Companion.of(args, args.image):
        bar.hide()

    def stream(descriptor: int) -> BinaryIO:
        file = (sys.stdin, sys.stdout, sys.stderr)[descriptor]
        if file.isatty():
            bar.hide()
        return file.buffer

    symbols = read_symbols(args)
    outputs = [output.with_symbols(symbols) for output in outputs]
    check_coverage(outputs, args, lambda: bool(symbols))
    options = {"symbols": symbols, "sites": not args.no_sites, "spans": args.span}
    options |= {"count_memory": True} if args.count else {}
    try:
        machine = kind.build(args, symbols, stream)
        clock = CycleClock(args.hz or kind.hz, unit=kind.unit)
        recording = Recording(clock, outputs, live=live, video=kind is _GAME_BOY)
        with ExitStack() as on_failure:
            on_failure.callback(recording.close, "it did not begin")
            cpu = machine.attach(recording.profiler, **options)
            on_failure.pop_all()
    except (ModuleNotFoundError, TraceError) as error:
        raise ValueError(error) from error
    ending, failure = Ending("the run was cut short"), None
    try:
        with bar:
            ending = machine.run_for(limit, bar.update)
        failure = str(ending) if ending.outcome in (Outcome.FAILED, Outcome.BROKEN) else None
    except BaseException as error:
        failure = failure_of(error)
        raise
    finally:  # What ran before a signal or a closed pipe is still worth having.
        with postponed_signals():
            cpu.detach()
            recording.close(failure)
            recording.save(snapshot := recording.snapshot())
            remedy = f"; {_flag(kind.flags[0])} sets this limit"
            remedy *= ending.outcome is Outcome.AT_LIMIT
            say(f"After {machine.spent()}, {ending}{remedy}", sys.stderr)
            recording.report(snapshot, sys.stdout)
    return int(ending.outcome is Outcome.BROKEN)


class _Kind(NamedTuple):
    name: str
    build: Callable[[Namespace, Symbols | None, Streams], Emulation]
    flags: tuple[str, ...]
    """Those that it takes. The first sets its limit."""
    limit: int
    unit: str = "cycles"
    hz: int = 1_000_000


def _bare_metal(args: Namespace, symbols: Symbols | None, streams: Streams) -> Emulation:
    from tracer.emulators.bare_metal import BareMetal, Setup, load_program

    argv = [args.image, *(args.arg or ())]
    devices, uarts = dict(args.device or ()), args.uart or ()
    setup = Setup(argv, args.call, args.until, args.hz or _ELF.hz, devices, uarts)
    return BareMetal(load_program(args.image), symbols, streams, setup)


def _game_boy(args: Namespace, symbols: Symbols | None, streams: Streams) -> Emulation:
    from tracer.emulators.game_boy import GameBoy, read_buttons

    return GameBoy(args.image, args.state, read_buttons(args.buttons) if args.buttons else {})


def _mos6502(args: Namespace, symbols: Symbols | None, streams: Streams) -> Emulation:
    from tracer.emulators.mos6502 import load_image

    cmos = None if args.cpu is None else args.cpu == "65c02"
    return load_image(args.image, streams, args.load, args.start, cmos, args.arg or ())


def _beside(rom: str) -> list[str]:
    """Returns the files named after a ROM that may hold its symbols, the likeliest first."""
    path = Path(rom)
    names = *map(path.with_suffix, (".noi", ".sym")), Path(f"{path}.sym"), path.with_suffix(".map")
    return [str(name) for name in (*names, path.with_suffix(".cdb")) if name.is_file()]


def _fullest(names: list[str], args: Namespace) -> list[str]:
    """Returns the file with the most names, and SDCC's debug file, which adds lines to any."""
    sizes, refusals = {}, []
    for name in names:
        try:
            sizes[name] = len(Symbols.load(name, limits=limits_of(args)))
        except FormatError as error:
            refusals.append(error)
    if refusals and not sizes:
        complain(f"warning: {refusals[0]}")
    debug = [name for name in sizes if name.endswith(".cdb")]
    lists = sorted((name for name in sizes if name not in debug), key=lambda name: -sizes[name])
    return lists[:1] + debug


_ELF = _Kind(
    "an ELF file",
    _bare_metal,
    ("instructions", "cycles", "call", "count", "until", "arg", "device", "uart"),
    1_000_000_000,
    unit="instructions",
)
_GAME_BOY = _Kind(
    "a Game Boy ROM",
    _game_boy,
    ("video_frames", "state", "buttons"),
    600,
    hz=4_194_304,
)
_MOS6502 = _Kind("6502 code", _mos6502, ("cycles", "cpu", "load", "start", "arg"), 100_000_000)


def _kind_of(args: Namespace) -> _Kind:
    """It also refuses the flags of the other kinds."""
    path = Path(args.image)
    is_rom = path.suffix.lower() in (".gb", ".gbc", ".sgb") or args.video_frames
    kind = _GAME_BOY if is_rom else _MOS6502
    if path.is_file():  # A pipe can be read only once.
        with path.open("rb") as file:
            kind = _ELF if file.read(4) == b"\x7fELF" else kind
    for name in _ELF.flags + _GAME_BOY.flags + _MOS6502.flags:
        if name not in kind.flags and getattr(args, name) is not None:
            path.stat()  # A file that is missing has no kind.
            raise ValueError(f"{_flag(name)} does not apply to {args.image}, which is {kind.name}")
    return kind


def _unsigned(text: str) -> int:
    if (number := values.offset(text)) < 0:
        raise ArgumentTypeError(f"{text!r} is below 0")
    return number


def _device(text: str) -> tuple[int, int]:
    address, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not ADDRESS=VALUE, such as 0x40023800=0x20000")
    return _unsigned(address), values.offset(value)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _limit_help(kind: _Kind) -> str:
    return f"stop after this many (default: {kind.limit})"
