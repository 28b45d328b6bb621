"""One module per command, each with a `command`: a function, or a `typer.Typer` of subcommands.

It imports the engine inside its function, so that `--help` stays instant. A command that has
helpers of its own is a package.
"""
