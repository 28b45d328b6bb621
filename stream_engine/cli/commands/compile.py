from stream_engine.cli.options import Config, Overrides

_OBJECTS, _MINUTES = 200, 60
"""Enough for the city's rally, and for a crowd that is large and changes."""


def command(config: Config = None, overrides: Overrides = None) -> None:
    """Compile the kernels ahead, so that `demo`, `replay` and `run` start at once."""
    import orjson

    from stream_engine.analyzers.drawn_zones import with_drawn_zones
    from stream_engine.cli.commands.demo.city import learn_routine
    from stream_engine.cli.terminal import progress_bars
    from stream_engine.configuration import load_settings
    from stream_engine.core.analyzer import Selection
    from stream_engine.engine.pipeline import Engine
    from stream_engine.kafka.warm_up import warm_up
    from stream_engine.runners.second_compiler import second_compiler
    from stream_engine.simulation.city import City

    settings = load_settings(config, [*(overrides or ()), "input.fleet=", "input.only_fleet="])
    city = City(_OBJECTS, duration_s=_MINUTES * 60, disruptions=True)
    # A zone can be drawn on a running worker's map.
    zone = {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": list(map(float, city.busy_junctions[0]))},
        "properties": {"name": "Made-up junction", "radius_m": 500, "arrivals": True},
    }
    settings = with_drawn_zones(settings, orjson.dumps([zone]))
    with progress_bars() as progress, second_compiler(settings, Selection()):
        engine = Engine(settings, Selection())
        learn_routine(engine.detector, settings, _OBJECTS, 0, _MINUTES, progress)
        for _ in engine.run(city.batches()):
            pass
        warm_up(settings)
