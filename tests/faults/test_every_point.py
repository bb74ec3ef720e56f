"""One answer per message, wherever the worker dies and whichever call fails.

By default a seeded sample of the points runs. SCRUBJAY_ALL_FAULTS=1 runs them all, and
SCRUBJAY_FAULTS=REGEX those whose names match. With `-s`, each is printed as it ends.

A rehearsal records a turn's calls to the store, the queue, the platform and Letta. For each call, the worker
is then killed before it, killed after it, refused, and left without its reply, and a second one takes over.
The full run takes about 20 minutes.
"""

import os
import random
import re
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.gate import Gate
from tests.faults.scene import PLATFORMS, play
from tests.faults.workers import ALL_FAULTS

SAMPLE = 6
AT_ONCE = 10
BY_THE_CLOCK = re.compile(r"in (_stream|_renew)$|setStatus")
"""Calls that repeat for as long as a turn lasts. Only the first of each is a point."""
UNREACHED = "not reached"


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_fault_at_any_call_of_a_turn_leaves_one_whole_answer(platform, peer, tmp_path):
    try_points(platform, lambda gate: play(platform, peer, tmp_path, gate), SAMPLE)


def try_points(platform, play, sample, always="^$"):
    play(rehearsal := Gate())
    points = [p for p in rehearsal.points() if p.occurrence == 1 or not BY_THE_CLOCK.search(p.call)]
    assert {point.call.split()[0] for point in points} >= {"store", "letta", "delivery", platform}
    random.Random(4).shuffle(points)
    if pattern := os.environ.get("SCRUBJAY_FAULTS"):
        points = [point for point in points if re.search(pattern, str(point))]
    elif not ALL_FAULTS:
        points = [point for n, point in enumerate(points) if n < sample or re.search(always, str(point))]
    print(f"\n{platform}: {rehearsal.counts.total()} calls, trying {len(points)} points", flush=True)

    def outcome(point):
        # How often a growing answer is edited depends on timing, so a point may take a second try to reach.
        for _ in range(2):
            try:
                play(gate := Gate(point))
            except Exception as error:
                return f"FAILED: {error!r} at {traceback.extract_tb(error.__traceback__)[-1].line}"
            if gate.struck:
                return "ok"
        return UNREACHED

    def reported(point):
        print(f"{platform}: {point}: {(result := outcome(point))}\n", end="", flush=True)
        return result

    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = dict(zip(map(str, points), pool.map(reported, points), strict=True))
    assert {point: result for point, result in outcomes.items() if result not in ("ok", UNREACHED)} == {}
    unreached = [point for point, result in outcomes.items() if result == UNREACHED]
    print(f"{platform}: {len(points) - len(unreached)} points passed, {len(unreached)} not reached")
    assert len(unreached) <= max(2, len(points) / 10), unreached
