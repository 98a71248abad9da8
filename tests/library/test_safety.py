"""The C library builds anywhere, harms no host, and loses nothing that it has flushed."""

import errno
import subprocess
from pathlib import Path

import pytest

import formats
from tests.capture.test_capture import wait_for
from tests.cli.driver import printed
from tests.engine.test_laws import spent
from tests.support import figures, tool

HOST = """
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include "guestprof.h"

int main(int count, char **arguments)
{
    gp_options options = GP_OPTIONS_INIT;
    options.unit = "cycles";
    options.ticks_per_second = 1789772.5;
    options.timeline = true;
    gp_recorder *gp = gp_open(arguments[count - 1], &options);
    if (!gp)
        return printf("%d\\n", errno), 0;
    uint32_t draw = gp_name(gp, "draw");
    int64_t now = 0;
#define DRAW(times) for (int i = 0; i < times; i++) \\
        gp_enter(gp, draw, now), gp_exit(gp, now += 10), gp_vsync(gp, now)
    BODY
    return gp_close(gp, now);
}
"""


def host_with(build, body, *flags, **options):
    return build(HOST.replace("BODY", body), *flags, **options)


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    return done.returncode, done.stdout.split()


def draws(path):
    return figures(formats.load(path).threads[0])["draw"]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ["-std=c99", "-O0"]),
        ("clang", ["-std=c11", "-pedantic"]),
        ("x86_64-w64-mingw32-gcc", []),
    ],
)
def test_it_builds_without_a_warning_and_exports_only_its_own_names(
    library, tmp_path, compiler, flags
):
    made = tmp_path / "guestprof.o"
    command = [tool(compiler, compiler), "-Wall", "-Wextra", "-Werror", *flags, "-c", "-o", made]
    subprocess.run([*command, library / "guestprof.c"], check=True)
    _, names = output_of("nm", "--defined-only", "--extern-only", "--just-symbols", made)
    assert "gp_enter" in names and [name for name in names if not name.startswith("gp_")] == []


def test_a_host_in_cpp_writes_a_file_that_every_reader_opens(build, tmp_path):
    (source := tmp_path / "host.cpp").write_text(HOST.replace("BODY", "DRAW(600000);"))
    path = tmp_path / "a.guestprof"
    assert output_of(build(source, compiler="g++"), path) == (0, [])
    snapshot = formats.load(path)
    assert (snapshot.ticks_per_second, snapshot.notices) == (1789772.5, {})
    assert draws(path) == (600_000, 6_000_000, 6_000_000) and len(snapshot.video_frames) == 600_000
    assert figures(formats.video_range(snapshot, 599_999).threads[0]) == {"draw": (1, 10, 10)}


def test_one_macro_compiles_every_call_away(build, library, tmp_path):
    body = 'DRAW(5); gp_mark(gp, "x", puts("evaluated") + gp_now()); gp_flush(gp, now);'
    host = host_with(build, body, "-DGP_DISABLE", with_library=[library / "guestprof.c"])
    assert output_of(host, tmp_path / "a.guestprof") == (0, [])
    assert (
        "gp_" not in "".join(output_of("nm", host)[1]) and not (tmp_path / "a.guestprof").exists()
    )


def test_what_was_flushed_can_be_watched_and_outlives_kill_9(build, tmp_path):
    host = host_with(
        build, "DRAW(7); gp_enter(gp, draw, now); gp_flush(gp, now + 5); DRAW(3); pause();"
    )
    path = tmp_path / "a.guestprof"
    with subprocess.Popen([host, path]) as process:
        try:
            wait_for(lambda: draws(path) == (8, 75, 75))
            assert output_of(host, path) == (0, [str(errno.EBUSY)])
            with pytest.raises(OSError, match="a running profiler"):
                formats.save(formats.load(path), path)
        finally:
            process.kill()
    assert draws(path) == (8, 75, 75) and formats.load(path).notices == {"capture_cut_short": 1}
    assert "draw" in printed("top", path, "--follow")


def test_a_full_disk_loses_nothing_that_was_flushed_and_a_later_flush_catches_up(build, tmp_path):
    body = """
        struct rlimit limit = {5000, RLIM_INFINITY};
        setrlimit(RLIMIT_FSIZE, &limit);
        DRAW(3); printf("%d ", gp_flush(gp, now));
        DRAW(1000); printf("%d ", gp_flush(gp, now));
        limit.rlim_cur = count > 2 ? RLIM_INFINITY : limit.rlim_cur;
        setrlimit(RLIMIT_FSIZE, &limit);
    """
    host, path = host_with(build, body), tmp_path / "a.guestprof"
    assert output_of(host, path) == (errno.EFBIG, ["0", str(errno.EFBIG)])
    assert draws(path) == (3, 30, 30)
    assert output_of(host, "freed", path) == (0, ["0", str(errno.EFBIG)])
    snapshot = formats.load(path)
    assert draws(path) == (1003, 10_030, 10_030) and not snapshot.notices
    assert list(map(spent, snapshot.timeline.trees())) == list(map(spent, snapshot.threads))
    assert output_of(host, "/dev/full") == (0, [str(errno.ENOSPC)])
    assert output_of(host, tmp_path / "absent" / "a") == (0, [str(errno.ENOENT)])


def test_a_forked_child_leaves_the_file_alone(build, tmp_path):
    body = "DRAW(2); if (!fork()) { DRAW(50); _exit(gp_close(gp, now)); } wait(NULL); DRAW(1);"
    path = tmp_path / "a.guestprof"
    assert output_of(host_with(build, body), path) == (0, [])
    assert draws(path) == (3, 30, 30)


def test_bad_arguments_are_counted(build, tmp_path):
    body = """
        gp_exit(gp, now); gp_enter(gp, 999, now); gp_exit(gp, INT64_MAX); gp_exit(gp, now += 4);
        gp_switch_to(gp, 7, now); gp_at(gp, 999, now); gp_enter(NULL, draw, now);
        gp_enter(gp, gp_name(gp, "caf\\xe9"), now); gp_fail(gp, "it crashed"); now += 1;
    """
    path = tmp_path / "a.guestprof"
    assert output_of(host_with(build, body), path) == (0, [])
    snapshot = formats.load(path)
    assert figures(snapshot.threads[0]) == {"<unknown>": (1, 4, 4), "café": (1, 1, 1)}
    assert snapshot.notices == {"bad_events": 5, "run_failed": 1}
    assert snapshot.notice_examples["bad_events"] == "gp_exit came with no open frame"


def test_calls_in_any_order_pass_the_sanitizers_and_leave_files_that_load(build, tmp_path):
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    fuzzer = build(Path(__file__).with_name("fuzz.c"), *flags, with_library=())
    status, words = output_of(fuzzer, tmp_path, "0", "300")
    assert status == 0 and words[1::2].count("0") > 200
    for path, error in zip(words[::2], map(int, words[1::2]), strict=True):
        if error >= 0:
            snapshot = formats.load(path)
            assert ("capture_cut_short" in snapshot.notices) == (error > 0)
            assert all(0 <= row.self_time <= row.total_time for row in formats.sites(snapshot))
