"""The database that `export --follow` keeps up to date, and what goes into it."""

import re
from typing import Self

from pydantic import Field, SecretStr, model_validator

from stream_engine.core.settings.base import AttachedFile, Section, secret_text

_URL = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")
"""In any other, libpq would take a part of the password for the host, and quote it in errors."""


class ExportSettings(Section):
    section = "export"
    database_url: SecretStr | None = None
    database_url_file: AttachedFile | None = None
    object_ids: bool = False
    predictions: bool = False
    port: int = Field(default=9484, ge=0, le=65_535)

    @property
    def url(self) -> str:
        """It holds the password: never log it."""
        return (secret_text(self.database_url, self.database_url_file) or "").strip()

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if self.database_url and self.database_url_file:
            raise ValueError("give either database_url or database_url_file")
        if self.url and not _URL.fullmatch(self.url):
            raise ValueError(
                "database_url should be postgresql://USER:PASSWORD@HOST:PORT/DATABASE. In the "
                "user and the password, write @ as %40, / as %2F, ? as %3F and % as %25"
            )
        return self
