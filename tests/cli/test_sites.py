"""`annotate`, `top --by`, and the flags of `run` that record sites."""

import re
from pathlib import Path

import pytest

import formats
from formats import FrameLocation, Site
from tests.cli.driver import COMMAND, finish, printed, record, refusal, start
from tracer import CycleClock, Profiler

SOURCE = "def main():\n\tsetup()\n  loop(\x1b[2J)\n" + "\n" * 9 + "done\n"

VM = """
class Frame:
    def __init__(self, name, back):
        self.code, self.back, self.line, self.old = {"name": name, "file": "a.vm"}, back, 0, False
class Vm:
    top = None
    def step(self, op):
        self.top.line += 1
        self.top = {"call": Frame("f", self.top), "ret": self.top.back}.get(op, self.top)
    def walk(self, line, file): pass
vm = Vm()
vm.top = Frame("main", None)
for op in "add call add add ret add".split():
    vm.step(op)
vm.walk(3, "b.vm"), vm.walk(-1, "b.vm")
"""


@pytest.fixture
def run(in_folder):
    Path("src").mkdir()
    Path("src/game.py").write_text(SOURCE)
    profiler = Profiler(CycleClock(None, unit="gas"))
    profiler.enter(FrameLocation("", "main", file="src/game.py"), 0)
    profiler.at(Site(2, address=0x10, instruction="lda #1"), 0)
    profiler.at(Site(3, address=0x12, instruction="jsr $20"), 10)
    profiler.enter("helper", 15), profiler.at(Site(address=0x20, instruction="lda #2"), 15)
    profiler.exit(95), profiler.at(13, 95), profiler.exit(100)
    profiler.save("run.guestprof")
    return "run.guestprof"


def test_annotate_prints_the_source_beside_its_figures(run):
    assert printed("annotate", run, "main").splitlines()[3:] == [
        "main in src/game.py: self 20.0%, total 100.0%",
        "  self      %  total      %  hits",
        "                                    1  def main():",
        "    10  10.0%     10  10.0%     1   2      setup()",
        "     5   5.0%     85  85.0%     1   3    loop(\\x1b[2J)",
        "                                    4",
        "                                    5",
        "                                       ...",
        "                                   11",
        "                                   12",
        "     5   5.0%      5   5.0%     1  13  done",
    ]
    assert re.search(r"80 .* 1  0x0020  lda #2", printed("annotate", run, "helper"))
    assert [each["name"] for each in record("annotate", run)["routines"]] == ["main", "helper"]


def test_annotate_notices_a_changed_source_but_not_other_line_ends(run):
    Path("src/game.py").write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    assert "1  def main():" in printed("annotate", run)
    Path("src").rename("moved")
    assert "src/game.py was not found" in printed("annotate", run)
    assert "setup()" in printed("annotate", run, "--source", "moved")
    Path("moved/game.py").write_text("# A comment\n" + SOURCE)
    changed = printed("annotate", run, "--source", "moved")
    assert "has changed since the run" in changed and "setup()" not in changed
    assert "0x0012  jsr $20  line 3" in changed


def test_top_by_line_address_and_instruction(run):
    lines = record("top", run, "--by", "line")["hot_lines"]
    assert [(row["line"], row["with_helpers"]) for row in lines] == [(3, 85), (2, 10), (13, 5)]
    assert re.search(r"85.0% +5 .* src/game.py:3  main", printed("top", run, "--by", "line"))
    assert record("top", run, "--by", "address")["hot_addresses"][0]["site"]["address"] == 0x20
    assert "0x0010  main  lda #1  src/game.py:2" in printed("top", run, "--by", "address")
    assert record("top", run, "--by", "instruction")["hot_instructions"] == [
        {"instruction": "lda", "hits": 2, "self_time": 90},
        {"instruction": "jsr", "hits": 1, "self_time": 5},
    ]
    assert len(record("show", run)["sites"]) == 4


def test_a_profile_without_sites_says_how_to_get_them(run):
    printed("convert", run, "run.nps")
    assert "no sites; record with --position" in refusal("annotate", "run.nps")
    assert "no lines" in refusal("top", "run.nps", "--by", "line")


def profile(line):
    Path("vm.py").write_text(VM)
    result = finish(start(*COMMAND, "run", "-o", "vm.guestprof", *line.split(), "vm.py"))
    assert result.status == 0, result.err
    return formats.load("vm.guestprof")


def test_run_follows_linked_frames_in_steps(in_folder):
    snapshot = profile(
        "--stack vm:Vm.step=self.top --parent back --routine code['name'] --file code['file']"
        " --position line --resumed old --instruction op --clock steps"
    )
    assert (snapshot.unit, snapshot.ticks_per_second, snapshot.counts_steps) == (
        "steps",
        None,
        True,
    )
    assert [(s.location.method, s.location.file, *s[1:]) for s in formats.hot_spots(snapshot)] == [
        ("main", "a.vm", 1, 3, 6),
        ("f", "a.vm", 1, 3, 3),
    ]
    rows = {(row.location.method, row.site): row[2:] for row in formats.sites(snapshot)}
    assert rows["main", Site(1, instruction="call")] == (1, 1, 4)
    assert "steps  line" in printed("top", "vm.guestprof", "--by", "line")


def test_run_counts_recorded_calls_as_steps_unless_it_locates(in_folder):
    assert profile("--dispatch vm:Vm.step=op --clock steps").duration == 6
    located = profile("--trace vm:Vm.step --locate vm:Vm.walk=line --file file --clock steps")
    assert located.duration == 2 and formats.hot_lines(located)[0][1:] == ("b.vm", 3, 1, 1, 1)
    assert profile("--trace vm:Vm.step --clock cpu").unit == "ns"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--stack vm:step=frames", "needs --routine"),
        ("--trace vm:step --position line", "is for --stack"),
        ("--stack vm:step=frames --routine f(", "--routine: 'f(' is not"),
        ("--stack vm:step=frames --routine f --file no/such.js", "there is no file"),
        ("--stack vm:step", "=FRAMES"),
        ("--clock steps", "samples go by the wall clock"),
    ],
)
def test_flags_that_do_not_fit(in_folder, line, cause):
    Path("vm.py").touch()
    assert cause in refusal("run", *line.split(), "vm.py")
