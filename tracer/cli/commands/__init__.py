"""The subcommands.

Each is a module whose docstring is its help, with `EXAMPLES`, `add_arguments(parser)` and
`run(args)`, which gives the exit status.
"""

from tracer.cli.commands import (
    annotate,
    attach,
    c_library,
    convert,
    demo,
    detect,
    diff,
    emulate,
    merge,
    qemu,
    run,
    show,
    top,
)

__all__ = ["COMMANDS"]

COMMANDS = {
    module.__name__.rpartition(".")[2].replace("_", "-"): module
    for module in (
        demo,
        detect,
        run,
        emulate,
        qemu,
        attach,
        show,
        top,
        annotate,
        convert,
        merge,
        diff,
        c_library,
    )
}
