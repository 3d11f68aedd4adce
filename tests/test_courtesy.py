"""Background work gives way to a busy event loop."""

from types import SimpleNamespace

import pytest

from hearth import concurrency


@pytest.mark.parametrize(("share", "least", "most"), [(0.1, 1, 1), (0.35, 0.15, 0.6), (0.95, 0.02, 0.15)])
async def test_work_is_slowed_by_a_busy_loop_and_never_starved(monkeypatch, share, least, most):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += seconds

    fake_time = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.now * share)
    monkeypatch.setattr(concurrency, "time", fake_time)
    monkeypatch.setattr(concurrency, "asyncio", SimpleNamespace(sleep=sleep))
    courtesy = concurrency.Courtesy()
    for _ in range(100):
        await courtesy.give_way()
        await sleep(0.25)  # a batch, too short by itself to tell how busy the loop is
    assert least <= 25 / clock.now <= most
