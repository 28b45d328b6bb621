from collections import Counter

import numpy as np

from stream_engine.analyzers.arrivals import entries
from stream_engine.analyzers.arrivals.entries import NEVER, EntryLog, next_entries_s
from stream_engine.testing import through_storage


def filled(log, rng, from_s):
    """Adds a minute of entries, and gives them as (key, time, zone)."""
    added = sorted(
        rng.integers((1, from_s, 0), (9, from_s + 60, 3), (rng.integers(12), 3)).tolist()
    )
    keys, times_s, zones = np.array(added, np.int64).reshape(-1, 3).T.copy()
    log.add(keys.astype(np.uint64), times_s, zones, from_s)
    return added


def test_the_log_answers_as_a_list_does():
    rng, log, listed = np.random.default_rng(0), EntryLog(3, Counter()), []
    for now_s in range(-3000, 3000, 60):
        listed += filled(log, rng, now_s)
        log.forget_before(now_s - 1000)
        if now_s % 420 == 0:
            state, log = through_storage(log.save()), EntryLog(3, Counter())
            log.restore(state, np.arange(3))
        keys, after_s, zones = rng.integers((0, now_s - 1000, 0), (9, now_s, 3), (20, 3)).T.copy()
        expected = [
            min((t for k, t, z in listed if (k, z) == (key, zone) and t > time_s), default=NEVER)
            for key, time_s, zone in zip(keys, after_s, zones, strict=True)
        ]
        assert next_entries_s(log.runs(keys.astype(np.uint64)), zones, after_s).tolist() == expected
    assert len(log.save()["entry"]) < len(listed) / 3


def test_a_full_log_drops_its_oldest_and_knows_from_when_it_is_whole(monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRIES", 100)
    rng, limits_hit, listed = np.random.default_rng(0), Counter(), []
    log = EntryLog(3, limits_hit)
    for now_s in range(0, 6000, 60):
        listed += filled(log, rng, now_s)
        log.forget_before(0)
    assert limits_hit["arrival.entries"]
    assert len(log.save()["entry"]) == sum(t >= log.since_s[0] for _, t, _ in listed)
    assert len(log.save()["entry"]) <= 100 / (1 - 1 / entries._TIDY_SHARE)
