"""Declares the C extensions. Everything else is in setup.cfg."""

import sys
from glob import glob

from setuptools import Extension, setup


def extension(name: str, *patterns: str) -> Extension:
    return Extension(
        name,
        sources=sorted(path for pattern in patterns for path in glob(pattern, recursive=True)),
        depends=sorted(glob("tracer/**/*.h", recursive=True)),
        include_dirs=["tracer", "tracer/engine"],
        extra_compile_args=["/std:c11" if sys.platform == "win32" else "-fvisibility=hidden"],
    )


setup(
    ext_modules=[
        extension("formats.model.columns", "formats/model/columns.c"),
        extension(
            "tracer.engine.native", "tracer/engine/**/*.c", "tracer/lib/*.c", "tracer/lib/cpu/*.c"
        ),
        extension("tracer.samplers.signals", "tracer/samplers/signals_c/*.c"),
    ]
)
