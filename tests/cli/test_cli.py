"""What all subcommands share: help, flags, errors, outputs, pipes and the terminal."""

import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import formats
from formats.files.registry import FORMATS
from tests.cli.driver import COMMAND, finish, guestprof, printed, record, refusal, start
from tests.profiles import chain, snapshot_of
from tests.support import posix_only
from tracer.cli.command_line import COMMANDS, build_parser
from tracer.version import VERSION

pytestmark = pytest.mark.usefixtures("in_folder")

WRITING = "--format --option"
VIEWS = (
    "--limit --symbols --offset --frames --thread --merge-threads --fold-helpers"
    " --focus --fold-recursion"
    " --callers --threshold"
)
FLAGS = {
    "demo": f"-o --output {WRITING}",
    "emulate": f"--symbols --limit --cycles --hz --cpu --load --start --arg -o --output {WRITING}"
    " --offset --no-sites --call --until --instructions --video-frames --state --buttons",
    "run": "--trace --dispatch --stack --locate --routine --parent --resumed --position"
    f" --instruction --file --clock --sample -m -o --output {WRITING}",
    "show": f"-n --rows --json --budget {VIEWS}",
    "top": f"-n --rows --json --budget --by {VIEWS}",
    "annotate": "-n --rows --json --source " + VIEWS.removesuffix(" --callers --threshold"),
    "convert": f"{VIEWS} {WRITING}",
    "merge": f"--limit -o --output {WRITING}",
    "diff": "-o --output --markdown --fail-over --thread --focus -n --rows --json --limit",
}


@pytest.fixture
def small(in_folder):
    formats.save(snapshot_of({"main": {"a": 1000, "a>b": 3000}}), "in.nps")


def test_the_flags_are_those_that_were_released():
    (commands,) = build_parser()._subparsers._group_actions
    found = {name: set(parser._option_string_actions) for name, parser in commands.choices.items()}
    assert all(found[name] >= {"-h", "--help", *flags.split()} for name, flags in FLAGS.items())


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(name):
    examples = printed(name, "--help").partition("examples:\n")[2].splitlines()
    ours = [shlex.split(line.partition("|")[0]) for line in examples if "  guestprof" in line]
    assert {build_parser().parse_args(words[1:]).command for words in ours} == {name}


def test_the_version_loads_no_heavy_library():
    result = finish(start(sys.executable, "-X", "importtime", "-m", "tracer", "--version"))
    assert result[:2] == (0, f"guestprof {VERSION}\n")
    loaded = {line.split()[-1] for line in result.err.splitlines()}
    assert "argparse" in loaded and loaded.isdisjoint({"rich", "py65", "elftools", "zstandard"})


def test_the_demo_prints_its_tree_and_writes_its_files():
    out = printed("demo", "-o", "demo.guestprof")
    assert "Thread NMI" in out and "sort_sprites" in out
    assert "108,000  6.0%  108,000   6.0%  27,000  36  _pair:          lda $21,x" in out
    size = Path("demo.nps").stat().st_size
    assert f"Wrote demo.nps ({size:,} bytes). Open it with visualvm --openfile demo.nps\n" in out
    assert out.startswith(printed("show", "demo.guestprof"))


@pytest.mark.parametrize(
    "entry", [e for e in FORMATS if e.writes and e.name != "lcov"], ids=lambda entry: entry.name
)
def test_convert_writes_what_the_library_writes(small, entry):
    name = f"out{entry.suffixes[0]}"
    assert printed("convert", "in.nps", name).startswith(f"Wrote {name} (")
    written = Path(name).read_bytes()
    assert printed("convert", "in.nps", "named", "--format", entry.name)
    formats.save(formats.load("in.nps"), name)
    assert written == Path("named").read_bytes() == Path(name).read_bytes()


def test_options_reach_the_writers_that_have_them(small):
    options = ["--option=dialect=squirreljme", "--option=style=table", "--option=top=0"]
    printed("merge", "in.nps", "-o", "old.nps", "-o", "table.txt", *options)
    assert formats.load("old.nps").unit == "ns"
    table = Path("table.txt").read_text()
    assert "Thread main: 4.00 us" in table and "Hot spots" not in table


@posix_only
def test_standard_input_and_output(small):
    source = Path("in.nps").read_bytes()
    assert printed("convert", "-", "-", "--format=folded", stdin=source) == "a 1\na;b 3\n"
    result = finish(start(*COMMAND, "convert", "in.nps", "/dev/stdout", "--format=folded"))
    assert result.out == "a 1\na;b 3\n" and result.err.startswith("Wrote /dev/stdout")


def test_a_writers_warning_is_one_clean_line():
    formats.save(chain(["f"] * 600), "deep.guestprof")
    status, _, err = guestprof("convert", "deep.guestprof", "deep.trace.json")
    assert (status, err.count("\n")) == (0, 1)
    assert err.startswith("guestprof: warning: deep.trace.json: ") and "<deeper>" in err


def test_a_limit_can_be_changed_by_the_flag_that_its_error_names(small):
    assert "--limit nodes=N" in refusal("show", "in.nps", "--limit", "nodes=1")
    assert record("show", "in.nps", "--limit", "nodes=9")["total_time"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: command (see guestprof --help)"),
        ("shw", "invalid choice: 'shw'"),
        ("show in.nps --thresh 1", "unrecognized arguments"),
        ("show missing.nps", "missing.nps: No such file or directory"),
        ("show .", ".: Is a directory"),
        ("show cut.nps", "cut.nps: "),
        ("show \x1b[2J", "\\x1b[2J: No such file"),
        ("show in.nps --symbols cut.nps", "cut.nps: "),
        ("show in.nps --threshold 101", "above 100"),
        ("show in.nps --threshold nan", "not a percentage"),
        ("show in.nps --limit depth=3", "choose from size, nodes"),
        ("show in.nps --frames 1..2", "not a range"),
        ("show in.nps --frames worst", "in.nps: the profile has no video frames"),
        ("top in.nps --budget 5", "in.nps: the profile has no video frames"),
        ("top in.nps --thread mian", "in.nps: no thread matches 'mian'; did you mean 'main'?"),
        ("top in.nps -n 0", "not a whole number above 0"),
        ("diff - -", "standard input can be read only once"),
        ("merge cut.nps missing.nps -o out.nps", "missing.nps: No such file"),
        ("demo -o a.txt -o ./a.txt", "as an output twice"),
        ("emulate x --load 65536", "not an address"),
        ("emulate x --hz 0", "not a number above 0"),
        ("emulate x --format nps", "--format needs an output"),
        # The input is damaged, so these show that the output is checked first.
        ("convert cut.nps out.xyz", "out.xyz: name a format"),
        ("convert cut.nps out --format events", "cannot write the format 'events'"),
        ("convert cut.nps no/out.nps", "no/out.nps: No such file or directory"),
        ("convert cut.nps in.nps/out.nps", "in.nps/out.nps: Not a directory"),
        ("convert cut.nps . --format nps", ".: Is a directory"),
        ("convert cut.nps out.nps --option dialect=x", "'visualvm' or 'squirreljme', not 'x'"),
        (
            "convert cut.nps out.nps --option top=1",
            "no output has the option 'top'; known: dialect",
        ),
        ("convert cut.nps out.json --option timeline=0", "takes a value such as true, not '0'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(small, arguments, message):
    Path("cut.nps").write_bytes(Path("in.nps").read_bytes()[:40])
    if os.name != "posix":  # The system has other words.
        message = message.removesuffix("Is a directory").removesuffix("No such file")
    assert message in refusal(*arguments.split())
    assert sorted(os.listdir()) == ["cut.nps", "in.nps"]


@pytest.mark.parametrize(
    "output", ["in.nps", "./in.nps", pytest.param("soft.nps", marks=posix_only), "hard.nps"]
)
def test_an_input_is_never_overwritten(small, output):
    os.symlink("in.nps", "soft.nps")
    os.link("in.nps", "hard.nps")
    Path("other.folded").write_text("a 1\n")
    before = Path("in.nps").read_bytes()
    for arguments in (
        ["convert", "in.nps", output],
        ["convert", "other.folded", output, "--symbols", "in.nps"],
        ["merge", "other.folded", "in.nps", "-o", output],
    ):
        assert refusal(*arguments) == f"{output}: it is an input too, and is never overwritten"
    assert Path("in.nps").read_bytes() == before


def test_nor_is_the_file_behind_standard_input(small):
    with open("in.nps") as source:
        result = finish(start(*COMMAND, "convert", "-", "in.nps", stdin=source))
    assert result.status == 2 and "it is an input too" in result.err


@pytest.mark.parametrize("arguments", ["show in.nps", "top in.nps --json", "--help"])
def test_a_closed_pipe_is_a_quiet_end(small, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = finish(start(*COMMAND, *arguments.split(), stdout=writer))
    os.close(writer)
    assert (result.status, result.err) == (141, "")


@posix_only
def test_it_works_with_its_standard_streams_closed(small):
    command = shlex.join([*COMMAND, "convert", "in.nps", "out.folded"])
    assert finish(start("sh", "-c", f"{command} <&- >&- 2>&-")).status == 0
    assert Path("out.folded").read_text() == "a 1\na;b 3\n"


@posix_only
def test_a_full_disk_is_one_line(small):
    with open("/dev/full", "w") as full:
        result = finish(start(*COMMAND, "show", "in.nps", stdout=full))
    assert (result.status, result.err) == (2, "guestprof: No space left on device\n")


@posix_only
def test_long_work_has_a_bar_on_a_terminal_and_ctrl_c_ends_it_quietly():
    name = "[red]\x1b[2J"
    os.mkfifo(name)
    screen, terminal = os.openpty()
    process = start(*COMMAND, "show", name, stderr=terminal)
    os.close(terminal)
    shown = b""
    # Opened both ways, the pipe waits for no reader. The screen fails once the command has gone.
    with open(name, "r+b", buffering=0), suppress(OSError):
        while b"Reading" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert finish(process).status == -signal.SIGINT
    assert rb"Reading [red]\x1b[2J" in shown and b"Traceback" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # The cursor is back.
