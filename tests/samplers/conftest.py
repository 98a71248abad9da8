import pytest

from tests.workloads import AT_TICK
from tracer.samplers import signals


@pytest.fixture(params=["at_tick"] * AT_TICK + ["at_boundary"])
def source(request, monkeypatch):
    """Each way of taking stacks. The second is that of Windows and macOS."""
    if request.param == "at_boundary":
        monkeypatch.delattr(signals, "Ticker", raising=False)
    return request.param
