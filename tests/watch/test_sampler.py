from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

from sandbox_exporter.clock import Clock
from sandbox_exporter.watch.sampler import Sampler


async def sampled(count, prepare=lambda sampler, stack: None, *, is_calm=False):
    """How often each of that many idle sandboxes is sampled, and read in full, in 12 ticks."""
    ticks, reads = Counter(), Counter()
    fleet = SimpleNamespace(close_second=lambda number, now: ticks.update([number]))
    sampler = Sampler(fleet, Clock(monotonic=lambda: 100), per_tick=50)
    for number in range(count):
        reader = SimpleNamespace(
            cpu_changed=lambda: False, is_calm=lambda: is_calm, tick=lambda now, number=number: reads.update([number])
        )
        sampler.add(number, reader, is_new=False)
    with ExitStack() as stack:
        prepare(sampler, stack)
        for _ in range(12):
            await sampler.tick(lambda: None)
    return [ticks[number] for number in range(count)], reads


async def test_a_large_fleet_takes_turns():
    for count, samples in ((0, None), (50, 12), (51, 6), (150, 4), (5000, 3)):
        assert (await sampled(count))[0] == [samples] * count


async def test_calm_sandboxes_sit_out_every_other_turn_only_in_a_large_fleet():
    assert set((await sampled(200, is_calm=True))[0]) == {1, 2}
    assert set((await sampled(150, is_calm=True))[0]) == {4}


async def test_idle_sandboxes_are_read_in_full_only_in_a_small_fleet():
    assert (await sampled(8))[1].total() == 8 * 12
    assert len((await sampled(200))[1]) == 12


async def test_what_someone_looks_at_is_sampled_every_second():
    def look_at_two(sampler, stack):
        stack.enter_context(sampler.streaming(0))
        sampler.attend(1)

    assert (await sampled(200, look_at_two))[0][:3] == [12, 12, 3]
    assert set((await sampled(200, lambda sampler, _: sampler.attend()))[0]) == {12}
