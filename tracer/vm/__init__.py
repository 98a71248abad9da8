"""Follows a bytecode VM by the frames that it keeps itself."""

from tracer.vm.guest_stack import GuestStack, HookedStack

__all__ = ["GuestStack", "HookedStack"]
