"""Opens a linked program, and tells of damage in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from elftools.elf.elffile import ELFFile

from formats.model import FormatError


@contextmanager
def reading_elf(stream: IO[bytes]) -> Iterator[Any]:
    """pyelftools reads lazily, so damage may show anywhere in the block."""
    try:
        elf: Any = ELFFile(stream)
        if elf["e_type"] == "ET_REL":
            raise FormatError("an object file has no addresses yet; give the linked program")
        yield elf
    except FormatError:
        raise
    except Exception as error:  # On damage pyelftools raises many kinds besides its own.
        raise FormatError(f"damaged ELF file: {str(error)[:200]!r}") from error
