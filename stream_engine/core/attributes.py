"""The entries of `input.attributes`. Each is a field's name, or `name=path`."""

from stream_engine.core.settings.input import InputSettings


def attribute_paths(settings: InputSettings) -> dict[str, str]:
    """By an attribute's name, the field that holds it."""
    entries = (entry.partition("=") for entry in settings.attributes)
    return {name.strip(): (path or name).strip() for name, _, path in entries}
