import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.storage.queues.embedded import Timetable, Waiting

LANES = {"a1": "a", "a2": "a", "a3": "a", "b1": "b", "b2": "b", "none1": "", "none2": ""}
STEPS = st.tuples(st.sampled_from(["add", "take", "free"]), st.sampled_from(list(LANES)), st.integers(0, 5))


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(STEPS, min_size=20, max_size=80))
def test_it_picks_what_a_search_of_every_job_would(steps):
    timetable, waiting, holders, now = Timetable(), {}, {}, 0
    for action, job_id, seconds in steps:
        job = Waiting(now + seconds - 2, job_id, LANES[job_id])
        if action == "add":
            timetable.add(job)
            waiting[job_id] = job
        elif action == "free":
            assert timetable.free(job) == (holders.get(job.lane) == job_id)
            holders = {lane: holder for lane, holder in holders.items() if holder != job_id}
        else:
            now += seconds
            ready = [w for w in waiting.values() if w.due <= now and holders.get(w.lane, w.id) == w.id]
            taken = timetable.take(now)
            assert taken == min(ready, default=None)
            if taken:
                del waiting[taken.id]
                holders |= {taken.lane: taken.id} if taken.lane else {}
        assert {job_id for job_id in LANES if job_id in timetable} == set(waiting)
