"""Writes docs/api.md from the docstrings and from guestprof.h. `make reference` runs it.

The Python names are those of fixtures/public-api.txt. griffe reads their signatures from the text
of the source, so that the page is the same under every version of Python.
"""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import griffe

PROJECT = Path(__file__).resolve().parent.parent
PAGE = PROJECT / "docs" / "api.md"
INTRODUCTION = """\
# API reference

<!-- `make reference` writes this page. Edit the docstrings or guestprof.h instead. -->

[`tracer`](#tracer) records a profile, [`formats`](#formats) reads, reshapes and saves it, and
[the C interface](#c) records from any other language. The other pages have the examples.

The names on this page are public. If one changes, [the changelog](../CHANGELOG.md) has the step to
take. Anything else may change without notice.

- Times are whole ticks of the profile's clock. Where a method takes `now`, leaving it out reads
  that clock.
- A *frame* is all the calls of one routine by one path, and a *site* is a place inside a routine.
  [The glossary](architecture.md#glossary) has the other terms.
- Where a method takes a location, a string stands for a routine with no class.
- A snapshot and its parts never change. They can be compared, pickled and copied with
  `attrs.evolve`. Of those parts, construct only `FrameLocation` and `Site` yourself.
"""
CHECKS = "tracer.pytest_plugin.Checks"
RESULTS = (
    "formats.model.extras.Span",
    "formats.model.timeline.Marker",
    "formats.model.timeline.Slice",
    "formats.views.single_calls.Call",
    "formats.views.single_calls.CallSpread",
    "formats.views.stack_peaks.StackPeak",
    "tracer.samplers.native_views.BlockRow",
    "tracer.samplers.native_views.HostRow",
    "tracer.samplers.native_views.Report",
    "tracer.samplers.overview.Overview",
    "tracer.samplers.ring_views.Ranked",
    "tracer.samplers.ring_views.Written",
    "tracer.samplers.stacks.aggregator.ThreadSummary",
    "tracer.symbols.table.Routine",
)
"""Classes that public functions return, and that no package exports."""


def public_names() -> dict[str, bool]:
    """Maps each dotted name to whether users may call it."""
    lines = (PROJECT / "fixtures" / "public-api.txt").read_text("utf-8").splitlines()
    return {line.partition("(")[0]: "(" in line for line in lines}


def sentences(name: str, thing: Any) -> str:
    """Returns a docstring. That of a method in C is in the extension, and not in its stub."""
    if thing.docstring:
        return str(thing.docstring.value)
    if thing.filepath.suffix == ".pyi":
        return inspect.cleandoc(pkgutil.resolve_name(name).__doc__ or "")
    return ""


def parameters(function: Any) -> str:
    kinds = griffe.ParameterKind
    parts: list[str] = []
    stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}
    given = [each for each in function.parameters if each.name not in ("self", "cls")]
    for kind, group in groupby(given, lambda each: each.kind):
        if kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        for each in group:
            part = stars.get(kind, "") + each.name
            part += f": {each.annotation}" if each.annotation else ""
            part += f" = {each.default}" if each.default and kind not in stars else ""
            parts.append(part)
        if kind is kinds.positional_only:
            parts.append("/")
    return ", ".join(parts)


def declaration(thing: Any) -> str:
    if thing.is_function:
        result = f" -> {thing.returns}" if str(thing.returns) != "None" else ""
        on_class = thing.labels & {"classmethod", "staticmethod"}
        owner = f"{thing.parent.name}." if on_class else ""
        return f"{owner}{thing.name}({parameters(thing)}){result}"
    return f"{thing.name}: {thing.annotation}" if thing.annotation else str(thing.name)


def item(code: str, text: str) -> str:
    """Returns a list item, with its description on the lines below the code."""
    lines = [f"  {line}".rstrip() for line in text.splitlines()]
    return "\n".join([f"- `{code}`" + ("\\" if lines else ""), *lines])


def python_entry(name: str, thing: Any, members: list[str], is_callable: bool) -> Iterator[str]:
    if thing.is_function:
        yield f"`{declaration(thing)}`"
    elif is_callable and "__init__" in thing.all_members:
        yield f"`{thing.name}({parameters(thing.all_members['__init__'])})`"
    elif (
        is_callable
    ):  # attrs makes this constructor. Its fields are listed below, with their types.
        bare = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        yield f"`{thing.name}{inspect.Signature([p.replace(annotation=p.empty) for p in bare])}`"
    yield sentences(name, thing)
    in_source_order = [each for each in thing.all_members if each in members]
    assert sorted(in_source_order) == sorted(members), f"{name} has a member that is not declared"
    yield "\n".join(
        item(declaration(member), sentences(f"{name}.{each}", member))
        for each in in_source_order
        for member in [thing.all_members[each]]
    )


def own(a_class: Any) -> list[str]:
    """Returns the members of a class that are meant for its users."""
    members = a_class.members.items()
    return [name for name, each in members if name[0] != "_" and "classmethod" not in each.labels]


def python_part() -> Iterator[str]:
    loader = griffe.GriffeLoader(search_paths=[PROJECT], allow_inspection=False)
    loader.load("formats")
    loader.load("tracer")
    find = loader.modules_collection.get_member
    names = public_names()
    names |= dict.fromkeys([CHECKS, *(f"{CHECKS}.{each}" for each in own(find(CHECKS)))], False)
    classes = {name.rpartition(".")[0] for name in names} & names.keys() - {"tracer.adapters"}
    for package in ("tracer", "formats"):
        yield f"## {package}"
        yield find(package).docstring.value
        for name, is_callable in names.items():
            if not name.startswith(package) or name.rpartition(".")[0] in classes:
                continue
            thing = find(name)
            if thing.is_module and not is_callable:
                continue
            if thing.is_module:  # griffe has found the module that is named after this function.
                thing = thing.members[thing.name]
            yield f"### {name}"
            if not thing.canonical_path.startswith(package):
                yield f"This is [`formats.{thing.name}`](#formats{thing.name.lower()})."
                continue
            members = [each[len(name) + 1 :] for each in names if each.rpartition(".")[0] == name]
            yield from python_entry(name, thing, members, is_callable)
    yield "## Results"
    yield "The functions above return these named tuples. Only their fields are public."
    for name in RESULTS:
        yield f"### {find(name).name}"
        yield from python_entry(name, find(name), own(find(name)), is_callable=False)


def c_part() -> Iterator[str]:
    header = (PROJECT / "tracer" / "lib" / "guestprof.h").read_text("utf-8")
    header = header.partition("#ifdef GP_DISABLE")[0]
    yield "## C"
    yield "`guestprof c-library DIR` writes this interface as guestprof.h, with guestprof.c."
    # Each comment at the margin describes the declarations between it and the next one.
    found = re.findall(r"^/\* (.*?)\s*\*/\n(.*?)(?=^/\*|\Z)", header, re.M | re.S)
    for number, (comment, code) in enumerate(found):
        text = re.sub(r"^ \* ?", "", comment, flags=re.M)
        text = re.sub(r"<\w+>", r"`\g<0>`", text)  # Markdown would take it for a tag.
        if number == 0:
            yield text
        elif text.startswith("-- "):
            title, _, rest = text.removeprefix("-- ").partition(". ")
            yield from (f"### {title}", rest)
        elif code.startswith("GP_API"):
            yield item(code.removeprefix("GP_API").strip().removesuffix(";"), text)
        else:
            yield from (text, f"```c\n{code.strip()}\n```")


def reference() -> str:
    parts = [INTRODUCTION.strip(), *python_part(), *c_part()]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
