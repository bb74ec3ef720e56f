import time

import pytest

from scrubjay.storage.lease import Busy, Lease, LeaseLost
from tests.processes import wait_until
from tests.storage.stores import at_once

PATH = ".state/leases/talk"


def lost(lease):
    try:
        lease.check()
    except LeaseLost:
        return True
    return False


def test_a_held_lease_is_busy_and_a_released_one_is_free(store, open_store):
    with Lease(store, "talk", 30) as lease:
        lease.check()
        with pytest.raises(Busy), Lease(open_store(), "talk", 30):
            pass
        with Lease(store, "other", 30):
            pass
    assert lost(lease)
    with Lease(open_store(), "talk", 30):
        assert store.list("") == [PATH]
    assert store.list("") == []


def test_waiters_hold_it_one_at_a_time(open_store):
    events = []

    def hold(store):
        with Lease(store, "talk", 30, wait_seconds=60):
            events.append("in")
            time.sleep(0.02)
            events.append("out")

    at_once(hold, [open_store() for _ in range(6)])
    assert events == ["in", "out"] * 6


@pytest.mark.slow
def test_a_living_holder_outlasts_the_first_term(store, open_store):
    with Lease(store, "talk", 2.1) as lease:
        with pytest.raises(Busy), Lease(open_store(), "talk", 30, wait_seconds=1.6):
            pass
        lease.check()


def test_a_dead_holders_lease_is_taken_once_it_runs_out(store):
    expires = time.time() + 0.4
    store.write(PATH, b'{"owner": "dead", "expires": %f}' % expires)
    with Lease(store, "talk", 30, wait_seconds=60):
        assert time.time() >= expires


@pytest.mark.parametrize("data", [b"", b"[]", b'{"owner": "x", "expires": null}'])
def test_a_damaged_lease_blocks_nobody(store, data):
    store.write(PATH, data)
    with Lease(store, "talk", 30) as lease:
        lease.check()


def test_a_replaced_holder_learns_it_and_leaves_its_successor_alone(store, open_store):
    with Lease(store, "talk", 1) as lease:
        version = open_store().write(PATH, b'{"owner": "successor", "expires": 1e12}')
        wait_until(lambda: lost(lease))
    assert store.stat(PATH).version == version


@pytest.mark.slow
def test_a_holder_that_is_cut_off_has_stopped_before_its_successor_starts(storage, open_bucket):
    with Lease(open_bucket(retry_seconds=0), "talk", 1) as lease:
        storage.delay("/upload/", 3, times=1)
        wait_until(lambda: storage.calls[-1].status is None)
        with Lease(open_bucket(), "talk", 30, wait_seconds=60) as successor:
            assert lost(lease)
            wait_until(lambda: any(call.status == 412 for call in storage.calls))
            assert lost(lease)
            successor.check()


@pytest.mark.parametrize("retry_seconds", [15, 0], ids=["the store retries", "the store gives up"])
def test_a_lost_reply_to_a_renewal_does_not_lose_the_lease(storage, open_bucket, retry_seconds):
    with Lease(open_bucket(retry_seconds=retry_seconds), "talk", 2.1) as lease:
        storage.fail("/upload/", None, after=True)
        wait_until(lambda: [call.status for call in storage.calls_to("/upload/")].count(200) == 2, 10)
        lease.check()
    assert storage.paths() == []
