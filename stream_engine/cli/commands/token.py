from typing import Annotated

import typer

from stream_engine.cli.options import Config, Overrides


def command(
    read_only: Annotated[
        bool, typer.Option("--read-only", help="It may see, but not acknowledge, mute or draw.")
    ] = False,
    fleet: Annotated[
        str | None, typer.Option(metavar="NAME", help="It opens only this fleet.")
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print a token for the map that allows less than http.token."""
    from stream_engine.configuration import load_settings
    from stream_engine.core.errors import InputError
    from stream_engine.web.settings import HttpSettings
    from stream_engine.web.tokens import Access, make_token

    if (secret := load_settings(config, overrides)[HttpSettings].secret) is None:
        raise InputError("Set http.token as the workers have it. It signs the new token.")
    if fleet is not None and not (fleet := fleet.strip()):
        raise InputError("--fleet is empty. Name a fleet, or leave it out to open them all.")
    print(make_token(secret, Access(not read_only, fleet)))
