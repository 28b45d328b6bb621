from pathlib import Path
from typing import Annotated

from typer import Option

from stream_engine.cli.options import Config, Files, Fleet, Overrides, Since, Until
from stream_engine.search.methods import AlgorithmName, MeasureName


def command(
    files: Files,
    query: Annotated[Path, Option(metavar="FILE", help="Pings, GPX or a GeoJSON line.")],
    measure: Annotated[MeasureName | None, Option(help="Default: the model's, or dtw.")] = None,
    top: Annotated[int, Option(metavar="K", min=1, help="How many trajectories.")] = 10,
    algorithm: Annotated[
        AlgorithmName, Option(help="From sizes on, they are approximate.")
    ] = "exact",
    model: Annotated[Path | None, Option(metavar="FILE", help="From train-search.")] = None,
    spacing: Annotated[
        float | None, Option(metavar="METRES", help="Respace the query's points evenly.")
    ] = None,
    since: Since = None,
    until: Until = None,
    objects: Annotated[
        list[str] | None, Option("--object", metavar="ID", help="Only this id. Repeat it for more.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Write JSON Lines.")] = False,
    as_geojson: Annotated[bool, Option("--geojson", help="Write GeoJSON.")] = False,
    map_file: Annotated[
        Path | None, Option("--map", metavar="FILE.html", help="Also write a map of the matches.")
    ] = None,
    fleet: Fleet = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Find the trajectories that have a stretch most like the query."""
    from stream_engine.archive import Archive, read_model, read_query
    from stream_engine.cli.commands.search import matches as output
    from stream_engine.cli.output import check_output, write_file, write_json_lines
    from stream_engine.cli.terminal import console, progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.core.errors import InputError
    from stream_engine.search.history import Method
    from stream_engine.web.settings import HttpSettings

    settings = load_settings(config, overrides, fleet)
    if as_json and as_geojson:
        raise InputError("Choose one of --json and --geojson.")
    check_output(map_file, [*files, query, *filter(None, (model, config))])
    method = Method.choose(measure, algorithm, read_model(model) if model else None)
    with progress_bars() as progress:
        task = progress.add_task("Reading", total=None)
        line = read_query(query, settings.input, spacing)
        archive = Archive(files, settings, since=since, until=until, objects=objects or None)
        for note in (*archive.notes, *output.remarks(line, method, archive.history)):
            console.print(note)
        progress.update(task, description="Searching")
        matches = archive.history.nearest(line, method, top)
    if map_file:
        page = output.map_page(line, matches, method, settings[HttpSettings])
        write_file(map_file, page.encode())
    if as_json:
        write_json_lines(match.to_dict() for match in matches)
    elif as_geojson:
        write_json_lines([output.feature_collection(matches)])
    elif matches:
        output.write_table(matches, method, len(line))
