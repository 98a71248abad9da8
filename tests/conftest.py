import signal

import pytest
from hypothesis import settings

import tracer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("long", deadline=None, max_examples=5000)
settings.load_profile("seeded")

# A background job or nohup starts with these ignored, and so would the programs that tests signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def clock():
    """A clock that moves only when a test advances it."""
    return tracer.CycleClock(1000)


@pytest.fixture
def profiler(clock):
    return tracer.Profiler(clock)


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
