"""setuptools' build, with a C compiler from PyPI on a machine that has none."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403 (the other hooks are setuptools' own)


def has_compiler() -> bool:
    if sys.platform == "win32":
        from setuptools._distutils import ccompiler, errors

        try:
            ccompiler.new_compiler().initialize()
        except errors.DistutilsError:
            return False
        return True
    command = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    found = shutil.which(command[0])
    if found and sys.platform == "darwin" and found.startswith("/usr/bin/"):
        return (
            os.system("xcode-select -p >/dev/null 2>&1") == 0
        )  # Else it only offers to install one.
    return found is not None


def _compiler_if_needed() -> list[str]:
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        version = sysconfig.get_python_version()
        sys.exit(
            f"guestprof needs Python.h: install python{version}-dev (Debian, Ubuntu),"
            f" python{version}-devel (Fedora, SUSE) or python3-dev (Alpine)"
        )
    return [] if has_compiler() else ["ziglang>=0.17,<0.18"]


def get_requires_for_build_wheel(config_settings=None):
    return _compiler_if_needed() + build_meta.get_requires_for_build_wheel(config_settings)


def get_requires_for_build_editable(config_settings=None):
    return _compiler_if_needed() + build_meta.get_requires_for_build_editable(config_settings)
