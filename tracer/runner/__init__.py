"""Runs a Python program as `python` would, with a profiler on it."""

from tracer.runner.children import Settings
from tracer.runner.program import Program
from tracer.runner.supervisor import Supervisor
from tracer.runner.targets import StackOptions, Target

__all__ = ["Program", "Settings", "StackOptions", "Supervisor", "Target"]
