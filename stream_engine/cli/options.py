"""Options that commands share. Every command passes `Config` and `Overrides` to `load_settings`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Files or folders of pings; - is standard input."),
]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.toml", help="A settings file.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="One setting. Repeat it for more."),
]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="PREFIX", help="Keep the events whose name begins so. Skips other work."),
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Write the events. The ending .parquet, .gpkg, .geojson or .csv gives a table, and "
        "any other JSON Lines; - is standard output.",
    ),
]
View = Annotated[
    Literal["incidents", "members", "steps", "routes"] | None,
    typer.Option(help="A row for each incident, member of a pattern, predicted step or route."),
]
Fleet = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Keep only this fleet. Without input.fleet, all pings are of it."
    ),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Leave out earlier pings.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Leave out pings from then.")]
ReportIds = Annotated[bool, typer.Option("--report-ids", help="Put object ids in the report.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Share the work among N Dask workers, started here.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
