"""Random programs under QEMU, against `emulate`, which tests/adapters/generated.py holds to a hook.

`python -m tests.qemu.generated FIRST COUNT` compares that many programs.
"""

import subprocess
from pathlib import Path

import formats
from tests.adapters.generated import build, check_many
from tests.cli.driver import guestprof
from tests.qemu.running import all_figures, command

QEMUS = {"x86-64": "x86_64", "x86": "i386", "68000": "m68k"}
TIMED_OUT = 124


def runs_to_its_end(qemu, path):
    """Linux lays a few of these bare programs out so that they crash early, or never end."""
    log = Path(path).with_suffix(".log")
    line = "timeout", "5", qemu, "-d", "exec,nochain", "-D", log, path
    if subprocess.run(line, capture_output=True, cwd=log.parent).returncode == TIMED_OUT:
        return False
    return any(each.endswith(" run") for each in log.read_text().splitlines()[-3:])


def check(seed, folder):
    """Returns the differences, or None for a program that cannot be compared."""
    target, path, recipe = build(seed, folder)
    if ("riscv" in target and "-mno-relax" not in recipe) or "-mabicalls" in recipe:
        return None  # Under QEMU nothing would set its gp.
    if guestprof("emulate", path, "--cycles", "2000000", "-o", folder / "e.guestprof").status:
        return None
    qemu = "arm" if target.startswith(("arm", "thumb", "cortex")) else QEMUS.get(target, target)
    # The program has no caller, so it crashes as it returns.
    line = command(folder, qemu, path)
    if not runs_to_its_end(*line[-2:]):
        return None
    subprocess.run(line, capture_output=True, cwd=folder, timeout=120)
    ours, theirs = (formats.load(folder / f"{name}.guestprof") for name in ("run", "e"))
    if not theirs.notices.keys() <= {"run_failed"} or theirs.threads[0].total_time >= 2_000_000:
        return None
    got, expected = (all_figures(each.threads[0], under="run") for each in (ours, theirs))
    if "stack_unseen" in ours.notices and got["peak"] <= expected["peak"]:
        got["peak"] = expected["peak"]
    keys = [key for key in got | expected if got.get(key) != expected.get(key)]
    found = [f"{key}: expected {expected.get(key)}, got {got.get(key)}" for key in keys]
    found += ours.notices.keys() - {"run_failed", "stack_unseen"}
    return found and [recipe, *found]


if __name__ == "__main__":
    check_many(check)
