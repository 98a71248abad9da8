"""Builds fixtures/prog.c for the 6502, with its label and debug files."""

import shutil
import subprocess

from tests.support import FIXTURES, tool


def build_program(folder):
    shutil.copy(FIXTURES / "prog.c", folder)
    options = ["-t", "sim6502", "-O", "-g", "-Ln", "prog.lbl", "-Wl", "--dbgfile,prog.dbg"]
    subprocess.run([tool("cl65", "cc65"), *options, "-o", "prog", "prog.c"], cwd=folder, check=True)
    return folder
