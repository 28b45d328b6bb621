"""A replay's report, as a notebook shows it."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path

from stream_engine.core.temporary import replacing

HEIGHT_PX = 640


@dataclass(frozen=True)
class Map:
    html: str = field(repr=False)
    """The page that `replay --report` writes."""
    height_px: int = HEIGHT_PX

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as partial:
            partial.write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        """The sandbox keeps the page from the notebook's own, which can run code. It lets the
        link to the streets open."""
        allowed = "allow-scripts allow-popups allow-popups-to-escape-sandbox"
        return (
            f'<iframe title="Map of the replay" sandbox="{allowed}" width="100%" '
            f'height="{self.height_px:d}" style="border: 0" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )
