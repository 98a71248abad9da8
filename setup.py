"""Declares the C extensions. Everything else is in setup.cfg."""

import os
from glob import glob

from setuptools import Extension, setup


def extension(name: str, folder: str) -> Extension:
    return Extension(
        name,
        sources=sorted(glob(f"{folder}/*.c")),
        depends=sorted(glob(f"{folder}/*.h")),
        # Without a compiler the install succeeds and the Python engine runs, unless C is demanded.
        optional=os.environ.get("GUESTPROF_ENGINE") != "native",
    )


setup(
    ext_modules=[
        extension("tracer._native", "tracer/_native_c"),
        extension("tracer._signals", "tracer/_signals_c"),
    ]
)
