"""`export --follow` as a process, between a real broker and a real PostGIS."""

from benchmarks.export_soak import SETTINGS, soak
from tests.support.exports import ExportProcess, Publisher, huge_gathering, query, stored_rows
from tests.support.kafka import PATIENCE_S, wait_until
from tests.support.pipeline import Pipeline


def test_kills_leave_exactly_the_rows_of_replay(bootstrap, postgis, events, tmp_path):
    events = [*events[:100], huge_gathering(), *events[100:]]
    with Pipeline(bootstrap, SETTINGS) as pipeline:
        outcome = soak(pipeline, postgis, events, 2, 0, 0.1, tmp_path)
    assert (outcome.lost, outcome.repeated_or_changed) == (0, 0)
    assert outcome.rows > len(events)


def test_it_skips_what_is_no_event_and_refills_a_dropped_table(
    bootstrap, postgis, events, tmp_path
):
    url = postgis.url(postgis.new_database(), "writer")
    ended = [event for event in events if event.name == "incident.ended"]

    def has_all():
        exporter.check()
        exists = query(
            url, "SELECT 1 WHERE to_regclass('stream_engine.incident_ended') IS NOT NULL"
        )
        return exists and len(stored_rows(url, "incident_ended")) == len(ended)

    with Pipeline(bootstrap, {"export.database_url": url}) as pipeline:
        wrong = {"export.database_url": url.replace("a-password", "hunter2")}
        refused = ExportProcess(pipeline, tmp_path, wrong)
        exporter, publisher = ExportProcess(pipeline, tmp_path), Publisher(pipeline)
        publisher.publish([ended[0], b"\xff", b'{"type": 1}', *ended[1:]])
        wait_until(has_all, "the rows")
        assert exporter.metrics()["export_skipped_total"] == 2
        assert query(url, "SELECT to_regclass('stream_engine.prediction') AS t") == [{"t": None}]
        query(url, "DROP TABLE stream_engine.incident_ended")
        publisher.publish(ended[-1:])
        wait_until(has_all, "the rows again")

        assert refused.process.wait(PATIENCE_S) == 1
        assert "password authentication failed" in refused.log
        assert "hunter2" not in refused.log
        assert "a-password" not in exporter.log
