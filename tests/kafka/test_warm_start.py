from datetime import datetime

import pytest

from stream_engine.core.pings import Pings
from stream_engine.core.times import iso_time
from stream_engine.feeds.files import open_files
from stream_engine.kafka.publisher import ping_messages
from stream_engine.simulation.city import City


def write(path, pings):
    path.write_bytes(b"\n".join(value for _, value in ping_messages(pings)))
    return path


@pytest.mark.parametrize("overlaps", [False, True])
def test_history_teaches_the_predictor_and_publishes_nothing(pipeline, city, tmp_path, overlaps):
    start_s = int(city.time_us[0] // 10**6 // 60 * 60)
    past = City(200, start_s=start_s - 5400, duration_s=3600, ping_interval_s=50)
    history = Pings.concat([*past.batches(), *([city] if overlaps else [])])
    pipeline.publish([city])
    with open_files([write(tmp_path / "history.jsonl", history)], pipeline.settings.input) as feed:
        pipeline.start_thread(history=feed)
        pipeline.wait_until_done(after_s=city.time_us[-1] / 1e6 - 120)
    events = pipeline.events()
    times = [event["time"] for event in events]
    starts = [event["data"]["start"] for event in events if "start" in event["data"]]
    assert iso_time(start_s) <= min(times) <= iso_time(start_s + 180)
    assert min(map(datetime.fromisoformat, starts)).timestamp() >= start_s
    first = [event["data"]["method"] for event in events if event["time"] == min(times)]
    assert first.count("semi_lazy") > len(first) / 2
    metrics = pipeline.metrics()
    assert metrics["pings_total"] + metrics["pings_waiting"] == len(city)
