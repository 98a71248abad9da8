"""`save` and `load`."""

import gzip
import io
import os
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from formats.files.atomic import replacing
from formats.files.registry import FilePath, format_to_read, format_to_write, named_to_read
from formats.files.sniffing import GZIP, sniff, unzip
from formats.model import FormatError, Limits, Snapshot


def save(
    snapshot: Snapshot, path: FilePath | IO[Any], format: str | None = None, **options: object
) -> None:
    """Writes `snapshot` in the format that the suffix names. A failure leaves the old file.

    `path` may be an open file, which is left open.
    """
    name = (
        os.fspath(path)
        if isinstance(path, str | os.PathLike)
        else str(getattr(path, "name", "<stream>"))
    )
    entry = format_to_write(name, format)
    if unknown := sorted(options.keys() - entry.options):
        known = ", ".join(entry.options) or "none"
        raise ValueError(f"the {entry.name} format has no option {unknown[0]!r}; it has {known}")
    with ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            stream = stack.enter_context(replacing(Path(path)))
        elif not isinstance(path, io.TextIOBase):
            stream = cast(BinaryIO, path)
        elif entry.packed or entry.name == "pstats" or name.lower().endswith(".gz"):
            raise ValueError(
                f"{name}: the {entry.name} format is binary, so open the file with 'wb'"
            )
        else:
            entry.module.write(snapshot, text := io.BytesIO(), **options)
            path.write(text.getvalue().decode())
            return
        if (
            name.lower().endswith(".gz")
            and not entry.packed
            and not isinstance(path, gzip.GzipFile)
        ):
            zipped = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
            stream = cast(BinaryIO, zipped)
        entry.module.write(snapshot, stream, **options)


def load(
    path: FilePath | BinaryIO,
    format: str | None = None,
    *,
    limits: Limits = Limits(),  # noqa: B008 (it is frozen)
) -> Snapshot:
    """Reads a file or a binary stream, in the format that its content shows."""
    entry = None if format is None else named_to_read(format)
    with ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            stream: BinaryIO = stack.enter_context(open(path, "rb"))
        else:
            stream = path
        name = str(getattr(stream, "name", "<stream>"))
        try:
            candidates, stream = sniff(stream, limits)
            if candidates == [GZIP]:
                from tempfile import SpooledTemporaryFile  # It is slow to import.

                unzip(stream, limits, plain := stack.enter_context(SpooledTemporaryFile(1 << 24)))
                candidates, stream = sniff(cast(BinaryIO, plain), limits)
            if entry is None:
                entry = format_to_read([each for each in candidates if each != GZIP], name)
            return cast(Snapshot, entry.module.read(stream, limits))
        except FormatError as error:
            raise FormatError(f"{name}: {error}") from None
        except MemoryError:
            pass  # Leaving the handler frees what was read, which the error's traceback holds.
        raise FormatError(f"{name}: too large for the memory there is")
