"""Declares the C extensions. Everything else is in setup.cfg.

zig builds them where build_backend.py has found no compiler, and for the wheels of other systems.
Then ZIG_TARGET names the system, and ZIG_PYTHON is the folder of a Python for it.
"""

import os
import subprocess
import sys
import sysconfig
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, os.path.dirname(__file__))
from build_backend import has_compiler

TARGET = os.environ.get("ZIG_TARGET", "")
IS_LINUX = "linux" in (TARGET or sys.platform)


class Build(build_ext):
    def run(self) -> None:
        if TARGET or not has_compiler():
            for each in self.extensions:
                self.build_with_zig(each)
        else:
            super().run()

    def build_with_zig(self, extension: Extension) -> None:
        self.inplace = self.inplace or self.editable_mode
        output = Path(self.get_ext_fullpath(extension.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        python = Path(os.environ.get("ZIG_PYTHON", sys.base_prefix))
        headers = (
            next(python.glob("include/**/Python.h")).parent
            if TARGET
            else sysconfig.get_path("include")
        )
        flags = ["-O2", "-s", "-DNDEBUG", "-shared", "-fvisibility=hidden", "-mcpu=baseline"]
        flags += [f"-I{folder}" for folder in (headers, *extension.include_dirs)]
        flags += ["-target", TARGET] if TARGET else []
        system = TARGET or sys.platform
        if "windows" in system or system == "win32":
            flags += ["-DMS_WIN64=", str(python / f"libs/python3{sys.version_info[1]}.lib")]
        elif "macos" in system or system == "darwin":
            flags += ["-undefined", "dynamic_lookup"]
        command = [sys.executable, "-m", "ziglang", "cc", *extension.sources, *flags, "-o", output]
        subprocess.run(command, check=True)
        for extra in *output.parent.glob("*.lib"), *output.parent.glob("*.pdb"):
            extra.unlink()


def extension(name: str, *patterns: str) -> Extension:
    return Extension(
        name,
        sources=sorted(path for pattern in patterns for path in glob(pattern, recursive=True)),
        depends=sorted(glob("tracer/**/*.h", recursive=True)),
        include_dirs=["tracer", "tracer/engine"],
        extra_compile_args=["/std:c11" if sys.platform == "win32" else "-fvisibility=hidden"],
    )


setup(
    cmdclass={"build_ext": Build},
    ext_modules=[
        extension("formats.model.columns", "formats/model/columns.c"),
        extension(
            "tracer.engine.native", "tracer/engine/**/*.c", "tracer/lib/*.c", "tracer/lib/cpu/*.c"
        ),
        extension("tracer.samplers.signals", "tracer/samplers/signals_c/*.c"),
        # QEMU loads this one, and Python never does.
        *[extension("tracer.qemu.plugin", "tracer/qemu/plugin_c/*.c")] * IS_LINUX,
    ],
)
