"""Zones and hooks follow the asyncio task or the greenlet that is running."""

import asyncio

import pytest

from tests.support import library, run_script, tree


def test_tasks_keep_their_zones_and_hooks_apart(profiler, clock):
    async def with_zone(name, cost):
        with profiler.zone(name):
            await asyncio.sleep(0)
            clock.advance(cost)
            await asyncio.sleep(0.001)

    async def with_hooks():
        profiler.enter("hooks"), profiler.at(7)
        for _ in range(3):
            clock.advance(10)
            await asyncio.sleep(0)
        profiler.exit()

    async def unrecorded():
        await asyncio.sleep(0)
        clock.advance(5)

    async def main():
        await asyncio.gather(
            with_zone("heavy", 900), with_hooks(), with_zone("light", 100), unrecorded()
        )

    with profiler.zone("run"):
        asyncio.run(main())
    assert tree(profiler) == {
        "run": (1, 1035, 5),
        "run>heavy": (1, 900, 900),
        "run>hooks": (1, 30, 30),
        "run>light": (1, 100, 100),
    }
    snapshot = profiler.snapshot()
    assert not snapshot.notices and snapshot.threads[0].sites[0][3:5] == (1, 30)
    assert [frame.min_time for frame in snapshot.threads[0].walk()] == [1035, 900, 30, 100]


def test_a_cancelled_task_closes_its_zone(profiler, clock):
    async def wait():
        with profiler.zone("waits"):
            clock.advance(3)
            await asyncio.Event().wait()

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(wait(), 0.01)
        clock.advance(50)

    asyncio.run(main())
    assert tree(profiler) == {"waits": (1, 3, 3)} and profiler.depth == 0


def test_asyncio_may_be_imported_after_the_profiler_was_made():
    source = """
        import formats, tracer
        profiler = tracer.Profiler(clock := tracer.CycleClock(1000))
        import asyncio
        async def task(name, cost):
            with profiler.zone(name):
                await asyncio.sleep(0), clock.advance(cost), await asyncio.sleep(0)
        async def main():
            await asyncio.gather(task("a", 900), task("b", 100))
        asyncio.run(main())
        print([spot.total_time for spot in formats.hot_spots(profiler.snapshot())])
    """
    assert run_script(source) == "[900, 100]\n"


def test_plain_greenlets_keep_their_zones_apart(profiler, clock):
    greenlet = library("greenlet").greenlet

    def task(name, cost):
        with profiler.zone(name):
            greenlet.getcurrent().parent.switch()
            clock.advance(cost)

    heavy, light = greenlet(task), greenlet(task)
    heavy.switch("heavy", 900), light.switch("light", 100), clock.advance(7)
    heavy.switch(), light.switch()
    assert tree(profiler) == {"heavy": (1, 900, 900), "light": (1, 100, 100)}
