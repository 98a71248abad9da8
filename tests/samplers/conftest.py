import weakref

import pytest

from tests.workloads import AT_TICK
from tracer.samplers import signals
from tracer.samplers.timed import TimedSampler


@pytest.fixture(autouse=True)
def stop_samplers(monkeypatch):
    """A test that fails must not leave its sampler running in the next."""
    if hasattr(signals, "Ticker"):  # A test may take it away, and then it is put back.
        monkeypatch.setattr(signals, "Ticker", signals.Ticker)
    started, start = weakref.WeakSet(), TimedSampler.start
    monkeypatch.setattr(TimedSampler, "start", lambda self: (started.add(self), start(self))[1])
    yield
    for sampler in list(started):
        sampler.stop()


@pytest.fixture(params=["at_tick"] * AT_TICK + ["at_boundary"])
def source(request, monkeypatch):
    """Each way of taking stacks. The second is that of Windows and macOS."""
    if request.param == "at_boundary":
        monkeypatch.delattr(signals, "Ticker", raising=False)
    return request.param
