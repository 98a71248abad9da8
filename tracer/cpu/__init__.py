"""Follows the control flow of guest machine code."""

from tracer.cpu.cpu import OUTSIDE, GuestCpu

__all__ = ["OUTSIDE", "GuestCpu"]
