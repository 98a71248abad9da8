"""Pins the public names and signatures. A line that changes needs a step in CHANGELOG.md.

`python -m tests.test_public_api > fixtures/public-api.txt` writes the list anew.
"""

import inspect
from functools import cached_property

import formats
import tracer
from tests.support import FIXTURES
from tracer.adapters import AttachedCpu

PRIVATE_CONSTRUCTORS = (
    *(formats.ProfiledFrame, formats.Snapshot, formats.ThreadTree, formats.Timeline),
    *(formats.VideoFrames, formats.FormatError, tracer.TraceError, tracer.ProfiledThread),
    tracer.Phase,
)
INTERNAL = {
    formats.ThreadTree: "locations depths calls total_times self_times total_cpu_times"
    " self_cpu_times min_times max_times parents ends idle columns sites extras"
    " counter_sites with_sites_of",
    formats.Snapshot: "sources counts_steps symbol_files is_reversed",
    formats.Timeline: "blocks gaps trees spans_within inlined stacks_of without_inlined",
    formats.VideoFrames: "of rows dropped",
    formats.Limits: "check",
    tracer.Symbols: "inlined_at source_functions source_lines",
}
"""Attributes that the package's own modules share, and that the manual does not promise."""


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def describe(name, thing):
    if not callable(thing):
        yield name
        return
    yield name if thing in PRIVATE_CONSTRUCTORS else name + signature(thing)
    if not inspect.isclass(thing):
        return
    foreign = {n for base in (tuple, int, Exception) if issubclass(thing, base) for n in dir(base)}
    skipped = foreign | set(INTERNAL.get(thing, "").split())
    skipped |= set(dir(tracer.GuestCpu)) if thing is AttachedCpu else set()
    for member, value in inspect.getmembers(thing):
        if not member.startswith("_") and member not in skipped:
            is_method = inspect.isroutine(value) and not inspect.isdatadescriptor(value)
            is_method = is_method and not isinstance(value, cached_property)
            yield f"{name}.{member}{signature(value) if is_method else ''}"


def public_api():
    for module in (formats, tracer):
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for name in ("py65", "unicorn", "qiling", "pyboy"):
        yield from describe(f"tracer.adapters.{name}.attach", getattr(tracer.adapters, name).attach)
    yield from describe("tracer.adapters.AttachedCpu", AttachedCpu)


def test_the_public_names_and_signatures():
    assert list(public_api()) == (FIXTURES / "public-api.txt").read_text("utf-8").splitlines()


if __name__ == "__main__":
    print(*public_api(), sep="\n")
