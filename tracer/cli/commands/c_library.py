"""Write the recorder as guestprof.h and guestprof.c, for an emulator in C, C++ or another language.

The two files need no other library. guestprof.h describes each function.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from formats.files import replacing
from formats.model import printable
from tracer.lib import library_files

EXAMPLES = """\
guestprof c-library vendor
cc -O2 -Ivendor emulator.c vendor/guestprof.c
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write the two files")


def run(args: Namespace) -> int:
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, text in library_files().items():
        with replacing(args.folder / name) as file:
            file.write(text.encode())
        print(printable(f"Wrote {args.folder / name}"))
    return 0
