import subprocess

import pytest

from tests.cli.driver import printed
from tests.support import tool

WARNINGS = ["-Wall", "-Wextra", "-Werror"]


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The folder that `guestprof c-library` has filled."""
    folder = tmp_path_factory.mktemp("library") / "made"
    assert "guestprof.h" in printed("c-library", folder)
    return folder


@pytest.fixture(scope="session")
def compiled(library):
    """The library as an object file."""
    flags = ["-O2", "-fPIC", "-c", *WARNINGS]
    subprocess.run([tool("gcc", "gcc"), *flags, "guestprof.c"], cwd=library, check=True)
    return library / "guestprof.o"


@pytest.fixture
def build(library, compiled, tmp_path):
    """Builds a host from C source or from a file, with the library unless another is given."""

    def build(source, *flags, compiler="gcc", with_library=(compiled,)):
        if isinstance(source, str):
            (path := tmp_path / "host.c").write_text(source)
        command = [
            tool(compiler, compiler),
            "-O2",
            *WARNINGS,
            f"-I{library}",
            "-o",
            tmp_path / "host",
        ]
        subprocess.run(
            [*command, path if isinstance(source, str) else source, *with_library, *flags],
            check=True,
        )
        return tmp_path / "host"

    return build
