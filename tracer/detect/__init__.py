"""Finds the flags of `guestprof run` for a VM, by watching it run.

A survey samples the Python stack, and proposes places that may be the VM's step or call. A second
trial puts a probe on each, and judges what the probes saw against the guest's own structure.
"""

from tracer.detect.finding import Finding, Verdict
from tracer.detect.launcher import Launcher

__all__ = ["Finding", "Launcher", "Verdict"]
