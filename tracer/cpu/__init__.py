"""Follows the control flow of guest machine code."""

from tracer.cpu.cpu import GuestCpu

__all__ = ["GuestCpu"]
