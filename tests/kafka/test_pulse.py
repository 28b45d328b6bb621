"""The map's status through a feed's life, in simulated time."""

from itertools import groupby

import numpy as np
import pytest

from stream_engine.kafka.watermarks.clock import Votes
from stream_engine.kafka.watermarks.merger import Progress
from stream_engine.kafka.watermarks.pulse import FeedPulse
from stream_engine.web.live import View
from stream_engine.web.status import Pulse, status_of
from tests.support.scenes import settings_with

NOW_S = 1_700_000_000


def progress(clock_s, arrival_s, wait_s=30, **flags):
    votes = Votes(50, (clock_s,), (arrival_s - clock_s,))
    flags = {"clock_us": clock_s * 10**6, "watermark_us": (clock_s - wait_s) * 10**6} | flags
    return Progress(votes=votes, **{"at_end": True} | flags)


def statuses(polls, seconds, restored=()):
    """Each status with the second at which it began. `polls` has the partitions' progress by the
    second, and the map keeps up."""
    feed, seen = FeedPulse(settings_with(), NOW_S), []
    feed.note(partitions := restored, NOW_S)
    for second in range(seconds):
        now_s = NOW_S + second
        feed.note(partitions := polls.get(second, partitions), now_s)
        tick_s = (min(each.watermark_us for each in partitions) // 10**6 - 30) // 60 * 60
        seen.append((second, status_of(View(tick_s, b"", b"", now_s), feed.take(now_s), now_s)))
    return [(status, next(run)[0]) for status, run in groupby(seen, lambda each: each[1])]


def polled(seconds, delay_s=5, wait_s=30):
    return {s: [progress(NOW_S + s - delay_s, NOW_S + s, wait_s)] for s in seconds}


def test_a_feed_is_silent_75_s_after_its_last_ping_and_live_with_its_next():
    polls = polled([*range(0, 601, 10), *range(800, 901, 10)])
    expected = [("live", 0), ("silent", 676), ("live", 800), ("silent", 976)]
    assert statuses(polls, 2000) == expected


@pytest.mark.parametrize(
    ("every_s", "delay_s", "wait_s", "status"),
    [
        (10, 5, 30, "live"),
        (60, 20, 30, "live"),
        (30, 150, 360, "live"),
        (180, 5, 30, "live"),
        (300, 5, 30, "live"),
        (10, 900, 30, "delayed"),
        (10, 86_400, 30, "replaying"),
    ],
)
def test_a_steady_feed_never_flaps_once_its_pauses_are_known(every_s, delay_s, wait_s, status):
    last, since_s = statuses(polled(range(0, 7200, every_s), delay_s, wait_s), 7200)[-1]
    assert last == status
    assert since_s <= 3 * every_s


def test_a_delay_that_wanders_about_the_limit_does_not_flap():
    delays_s = [230, *np.random.default_rng(0).integers(285, 315, 360).tolist()]
    polls = {10 * n: polled([10 * n], delay_s)[10 * n] for n, delay_s in enumerate(delays_s)}
    assert [status for status, _ in statuses(polls, 3600)] == ["live", "delayed"]


def test_a_backlog_is_live_only_at_its_end():
    clocks_s = {s: min(NOW_S - 3 * 3600 + 100 * s, NOW_S + s) for s in range(300)}
    polls = {s: [progress(at_s, at_s + 2, at_end=False)] for s, at_s in clocks_s.items()}
    assert statuses(polls, 300)[-2:] == [("catching_up", 1), ("live", 107)]


def test_a_new_owner_does_not_take_old_pings_for_news():
    restored, last = (progress(NOW_S - ago_s, NOW_S - ago_s + 2) for ago_s in (150, 100))
    assert statuses({3: [last]}, 100, [restored]) == [("silent", 0)]


def test_a_feed_is_neither_live_nor_silent_until_its_clock_starts():
    feed = FeedPulse(settings_with(), NOW_S)
    feed.note([Progress()], NOW_S)
    assert feed.take(NOW_S + 50).feed == "catching_up"


def test_a_quiet_partition_holds_the_map_up():
    polls = {
        s: [progress(NOW_S + min(s, 100), NOW_S + s), *p] for s, p in polled(range(400)).items()
    }
    assert statuses(polls, 400) == [("live", 0), ("held_up", 241)]


@pytest.mark.parametrize(
    ("view_age_s", "made_ago_s", "pulse_age_s", "status"),
    [
        (100, 50, 3, "live"),
        (100, 50, 25, "stopped"),
        (86_400, 1, 3, "catching_up"),  # As after stale fixes in a feed's first poll.
        (1000, 900, 3, "held_up"),
    ],
)
def test_a_live_feed_does_not_make_an_old_view_live(view_age_s, made_ago_s, pulse_age_s, status):
    view = View(NOW_S - view_age_s, b"", b"", NOW_S - made_ago_s)
    assert status_of(view, Pulse("live", NOW_S - 200, NOW_S - pulse_age_s), NOW_S) == status
