"""Pings that have been read, and that the workers can take in time order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.fleet_ticks import Survey, survey_fleets
from stream_engine.feeds.files import Feed, find_inputs, open_pings, paths_in
from stream_engine.feeds.span import ALWAYS, FeedSpan, Span
from stream_engine.runners.on_dask import sorting
from stream_engine.runners.on_dask.cluster import Cluster, Future
from stream_engine.runners.on_dask.feed import WorkerFeed
from stream_engine.runners.on_dask.parcel import Parcel
from stream_engine.runners.on_dask.survey import Trimmed, survey
from stream_engine.runners.runner import ShowShare

_SpanUs = tuple[float, float]


class StoredPings(NamedTuple):
    span: Span
    survey: Survey
    blocks: Callable[[], Iterator[list[Future]]]
    rejects: Callable[[], Iterator[Rejects]]


@contextmanager
def open_stored(
    cluster: Cluster, pings: object, settings: Settings, span_us: _SpanUs, show: ShowShare
) -> Iterator[StoredPings]:
    """The workers read files. A frame or a pipe is only here, so this process reads it."""
    paths = paths_in(pings)
    if paths and not any(map(_is_pipe, paths)):
        yield _read_by_workers(cluster, paths, settings, span_us, show)
        return
    with open_pings(pings, settings.input) as feed:
        span = FeedSpan(feed, span_us)
        found = survey_fleets(span.batches(), settings)
        yield StoredPings(
            span,
            found,
            lambda: ([cluster.hold(Parcel([batch]))] for batch in span.batches()),
            lambda: iter((feed.rejects, found.rejects)),
        )


def _is_pipe(path: Path) -> bool:
    return str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir()))


def _read_by_workers(
    cluster: Cluster, paths: list[Path], settings: Settings, span_us: _SpanUs, show: ShowShare
) -> StoredPings:
    inputs, notes = find_inputs(paths, settings.input, scratch=Path())  # No pipe needs a copy.
    read = WorkerFeed(cluster, inputs, settings.input, show)
    reading, pieces, parcels = read.reading, read.pieces, read.rejects
    reading.notes += notes
    trimmed = None
    if reading.eras.strays or span_us != ALWAYS:
        trimmed = Trimmed(cluster, pieces, reading.eras, span_us)
        pieces = trimmed.pieces
        reading.rejected += trimmed.rejected
    reading.require_usable()
    span = Span(Feed(inputs, reading), span_us, trimmed.total if trimmed else reading.total)
    span.require_pings(lambda: trimmed.ends_us if trimmed else [])
    found = survey(cluster, pieces, settings, len(span.feed.pings_by_fleet))

    def rejects() -> Iterator[Rejects]:
        for parcel in parcels:
            yield from parcel.result()
        yield from trimmed.rejects() if trimmed else ()
        yield found.rejects

    return StoredPings(span, found, lambda: sorting.blocks(cluster, pieces), rejects)
