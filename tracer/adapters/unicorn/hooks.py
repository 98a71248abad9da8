"""Adds hooks that are written in C to unicorn, through the private parts of its binding."""

import ctypes
from typing import Any, NamedTuple

from unicorn import (
    UC_HOOK_BLOCK,
    UC_HOOK_CODE,
    UC_HOOK_EDGE_GENERATED,
    UC_HOOK_MEM_READ,
    UC_HOOK_MEM_WRITE,
    UC_HOOK_TLB_FILL,
)
from unicorn.unicorn_py3.unicorn import UcError, uclib

from tracer import engine

_NO_ADDRESS = (1 << 64) - 1


class _Hook(ctypes.Structure):
    """The start of unicorn's `struct hook`, to which a handle points."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("unused", ctypes.c_int * 5),
        ("begin", ctypes.c_uint64),
        ("end", ctypes.c_uint64),
        ("callback", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
    )


def _add(uc: Any, kind: int, function: int, data: int, begin: int, end: int, owner: object) -> int:
    handle, wide, pointer = ctypes.c_size_t(), ctypes.c_uint64, ctypes.c_void_p
    arguments = kind, pointer(function), pointer(data), wide(begin), wide(end)
    if status := uclib.uc_hook_add(uc._uch, ctypes.byref(handle), *arguments):
        raise UcError(status)
    uc._callbacks[handle.value] = owner  # Uc.hook_del takes it from there.
    return handle.value


class NativeHooks(NamedTuple):
    """The addresses of the functions in block_hook.c, and of their data, which `owner` keeps."""

    uc: Any
    on_block: int
    on_translation: int
    on_inner_sp: int
    on_access: int
    data: int
    owner: object

    def add_for_blocks(self, count_memory: bool) -> list[int]:
        kinds = {UC_HOOK_BLOCK: self.on_block, UC_HOOK_EDGE_GENERATED: self.on_translation}
        kinds |= {UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE: self.on_access} if count_memory else {}
        return [_add(self.uc, *each, self.data, 1, 0, self.owner) for each in kinds.items()]

    def add_for_inner_sp(self, address: int) -> int:
        arguments = self.on_inner_sp, self.data, address, address, self.owner
        return _add(self.uc, UC_HOOK_CODE, *arguments)


def has_block_hooks(uc: Any) -> bool:
    """Whether the host has any."""
    own = (handle for handle, function in uc._callbacks.items() if hasattr(function, "argtypes"))
    return any(_Hook.from_address(handle).type == UC_HOOK_BLOCK for handle in own)


def add_tlb_hook(uc: Any, start: int, end: int, rights: int) -> int:
    """Maps these addresses to themselves, in unicorn's virtual TLB. The first hook to fit wins."""
    return _add(uc, UC_HOOK_TLB_FILL, engine.tlb_hook_address(), rights, start, end - 1, None)


class LaterHooks:
    """Has the host's block hooks run after ours, which one that stops the run would skip.

    unicorn can only append a hook. So each of them is given no addresses, and a copy is appended.
    """

    def __init__(self, uc: Any) -> None:
        self._delete = uc.hook_del
        self.moved: dict[int, tuple[int, int, int]] = {}
        """By the host's handle: the copy's handle, and the hook's own first and last address."""
        for handle, function in list(uc._callbacks.items()):
            if not hasattr(function, "argtypes"):  # It is no ctypes function.
                continue
            hook = _Hook.from_address(handle)
            pointer = ctypes.cast(function, ctypes.c_void_p).value
            if hook.type == UC_HOOK_BLOCK and hook.callback == pointer:
                copy = _add(uc, hook.type, hook.callback, hook.data, hook.begin, hook.end, function)
                self.moved[handle] = copy, hook.begin, hook.end
                hook.begin = hook.end = _NO_ADDRESS

    def delete(self, handle: int) -> None:
        """Stands in for Uc.hook_del."""
        if handle in self.moved:
            self._delete(self.moved.pop(handle)[0])
        self._delete(handle)

    def restore(self) -> None:
        while self.moved:
            handle, (copy, begin, end) = self.moved.popitem()
            self._delete(copy)
            hook = _Hook.from_address(handle)
            hook.begin, hook.end = begin, end


def remove_hooks(uc: Any, handles: list[int], still_needed: object) -> None:
    """Code that is running goes on calling a hook, so its data may be `still_needed`."""
    for handle in handles:
        uc.hook_del(handle)
    uc.ctl_flush_tb()
    if still_needed is not None:
        uc._callbacks[id(still_needed)] = still_needed


def stop_with(uc: Any, error: BaseException) -> None:
    """Has emu_start raise `error`, as it does for one from a hook in Python."""
    uc._hook_exception = uc._hook_exception or error
    uc.emu_stop()
