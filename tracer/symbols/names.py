"""C++ and Rust names as their source spells them."""

from functools import lru_cache


def demangled(name: str) -> str:
    return _demangled(name) if name.startswith(("_Z", "_R")) else name


@lru_cache(maxsize=1 << 16)
def _demangled(name: str) -> str:
    from demangle import demangle  # It is slow to import.

    mangled, at, suffix = name.partition("@")  # As in @plt.
    return demangle(mangled, language=("rust", "itanium"), style="gnu") + at + suffix
