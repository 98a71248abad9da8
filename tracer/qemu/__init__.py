"""Runs a user's own QEMU with our plugin, and follows what its guest runs."""

from tracer.qemu.command import QemuCommand
from tracer.qemu.images import Images
from tracer.qemu.session import Session

__all__ = ["Images", "QemuCommand", "Session"]
