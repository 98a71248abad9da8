"""Adds hooks that are written in C to unicorn, through the private parts of its binding."""

import ctypes
from typing import Any

from unicorn import UC_HOOK_BLOCK, UC_HOOK_EDGE_GENERATED
from unicorn.unicorn_py3.unicorn import UcError, uclib


def add_native_hooks(uc: Any, addresses: tuple[int, int, int], owner: object) -> list[int]:
    """`addresses` are of the two functions and of their data, which `owner` keeps alive."""
    *functions, data = map(ctypes.c_void_p, addresses)
    handles = []
    for kind, function in zip((UC_HOOK_BLOCK, UC_HOOK_EDGE_GENERATED), functions, strict=True):
        handle, everywhere = ctypes.c_size_t(), (ctypes.c_uint64(1), ctypes.c_uint64(0))
        status = uclib.uc_hook_add(uc._uch, ctypes.byref(handle), kind, function, data, *everywhere)
        if status:
            raise UcError(status)
        uc._callbacks[handle.value] = owner  # Uc.hook_del takes it from there.
        handles.append(handle.value)
    return handles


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
