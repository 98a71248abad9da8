"""Runs the real assemblers, compilers and linkers."""

import shlex
import shutil
import subprocess

from tests.support import shared, tool

PACKAGES = {
    **dict.fromkeys(["ca65", "cl65", "ld65"], "cc65"),
    **dict.fromkeys(["makebin", "sdasgb", "sdasz80"], "sdcc"),
    **dict.fromkeys(["addr2line", "as", "ld", "ld.gold", "nm", "objcopy", "objdump"], "binutils"),
    "ld.lld": "lld",
}


def run(folder, command, stdin=None):
    program, *arguments = shlex.split(command)
    target, _, name = program.rpartition("-")
    package = f"{PACKAGES.get(name, name)}-{target}".removesuffix("-")
    command = [tool(program, package), *arguments]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_guest(name, folder):
    shutil.copy(shared(f"guest/{name}"), folder)
