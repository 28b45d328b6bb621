"""Events as tables, whose columns follow from each event's declaration.

    table = Table(settings, only=["gathering.closed"])   # Or view="incidents", "members", "steps".
    table.schema                                         # Known before any event.
    table.selection                                      # What to ask of the engine.
    frame = table.frame(events)                          # All at once, as a polars frame.
    for frame in table.batches(stream): ...              # In bounded memory.

    with table_writer(Path("out.gpkg"), table) as write:  # `is_table(path)` knows the endings.
        write(events)

`events` are the engine's own `Events`, and a `stream` is any number of those. `events_from_json`
makes events of CloudEvents, as a topic or a JSON Lines file holds them. A table passes over the
events that it does not hold, and keeps the order of the rest.

The columns are `type` (the event's name), `subject`, `time`, the fields of `data`, and `geometry`:
valid WKB in longitude and latitude, or null. `columns.py` has the rules, and `views.py` the views.
"""

from stream_engine.tables.cloud_events import events_from_json
from stream_engine.tables.files import ENDINGS, check_table_path, is_table, table_writer
from stream_engine.tables.table import Table
from stream_engine.tables.views import VIEWS

__all__ = [
    "ENDINGS",
    "VIEWS",
    "Table",
    "check_table_path",
    "events_from_json",
    "is_table",
    "table_writer",
]
