"""Takes a command's profile to its files, however the run ends."""

from tracer.recording.outputs import STANDARD, Output, announce, protect, save_all
from tracer.recording.recording import LiveView, Recording, print_table
from tracer.recording.signals import (
    TERMINATING,
    failure_of,
    interrupting_signals,
    postponed_signals,
)

__all__ = [
    "STANDARD",
    "TERMINATING",
    "LiveView",
    "Output",
    "Recording",
    "announce",
    "failure_of",
    "interrupting_signals",
    "postponed_signals",
    "print_table",
    "protect",
    "save_all",
]
