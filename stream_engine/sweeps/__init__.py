"""A sweep replays pings under many settings, and compares the outcomes in a table.

`grid.py` makes the settings, and `runs.py` sorts them into passes. `passes.py` takes those through
the ticks side by side, `sharing.py` lets them share each analyzer that their differences do not
reach, and `outcomes.py` makes the rows. `on_dask.py` runs several passes at once.
"""

from collections.abc import Iterable, Mapping

import polars as pl

from stream_engine.api import Prefixes, SettingsLike, selection_of, settings_of
from stream_engine.feeds.span import TimeLike
from stream_engine.runners import Where
from stream_engine.sweeps.runs import Sweep


def sweep(
    pings: object,
    vary: Mapping[str, Iterable[object]],
    settings: SettingsLike = None,
    *,
    only: Prefixes = (),
    since: TimeLike = None,
    until: TimeLike = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """One row for each combination of values, with the counts that `replay` would give.

    Args:
        pings: A table or paths, as `replay` takes them.
        vary: The values to try for each setting, such as `{"crowd.min_size": [10, 15, 20]}`.
        settings: All other settings, as `replay` takes them.
        only: Count the events whose names begin so, and skip the work that only others need.
        since: Leave out earlier pings. A time with no zone is in `input.timezone`, or else UTC.
        until: Leave out the pings from this time on.
        workers: Divide the runs among so many Dask workers on this machine.
        scheduler: Or among those of the Dask cluster at this address.
    """
    selection, where = selection_of(only), Where(workers, scheduler)
    return Sweep(settings_of(settings), vary, selection).run(pings, since, until, where=where)
