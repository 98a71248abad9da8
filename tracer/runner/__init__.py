"""Runs a Python program as `python` would, with a profiler on it."""

from tracer.runner.children import Settings
from tracer.runner.expressions import on_frame, parse
from tracer.runner.instrument import Instrumenter
from tracer.runner.isolation import ProgramImports
from tracer.runner.program import Program, wind_down
from tracer.runner.rewriting import Hook, Loop, main_loop, statement_at, statements
from tracer.runner.supervisor import Supervisor
from tracer.runner.targets import MAIN_LOOP, START, Definition, StackOptions, Target, definitions
from tracer.runner.watches import Gauges, Place, Watch

__all__ = [
    "MAIN_LOOP",
    "START",
    "Definition",
    "Gauges",
    "Hook",
    "Instrumenter",
    "Loop",
    "Place",
    "Program",
    "ProgramImports",
    "Settings",
    "StackOptions",
    "Supervisor",
    "Target",
    "Watch",
    "definitions",
    "main_loop",
    "on_frame",
    "parse",
    "statement_at",
    "statements",
    "wind_down",
]
