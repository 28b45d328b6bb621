from types import SimpleNamespace

from stream_engine.core.events import Event
from stream_engine.exports.decoding import PartitionDecoder
from stream_engine.kafka.messages import event_parts


def test_a_restart_at_any_record_loses_no_event_whose_parts_lie_around_another():
    """The shards and the detector write to the same topic."""
    huge = Event("flock.closed", "a", 0, {"members": [f"{n:0600}" for n in range(2000)]})
    small = [Event("match.found", "b", time_s, {}) for time_s in (0, 60)]
    first, *others = event_parts(huge, "port")
    values = [first, small[0].to_json("port"), *others, small[1].to_json("port")]
    records = [SimpleNamespace(value=value, timestamp=n) for n, value in enumerate(values)]
    for killed_at in range(len(records) + 1):
        decoder = PartitionDecoder(print)
        before = decoder.events(records[:killed_at])
        after = PartitionDecoder(print).events(records[decoder.written_ms :])
        assert all(event in before + after for event in (huge, *small)), killed_at
    assert decoder.written_ms == records[-1].timestamp
