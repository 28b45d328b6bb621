"""The HTTP endpoint, and the map that it serves."""

import re
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from stream_engine.core.settings.base import AttachedFile, Section, TextList, secret_text
from stream_engine.web.tokens import TOKEN_ID, id_of

_TOKEN = re.compile(r"[!-~]{16,1024}")
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/:-]*)?")
_TILE_URL = re.compile(r"https?://([^\s{}]|\{([sxyzr]|-y)\})+")


class HttpSettings(Section):
    section = "http"
    host: str = "127.0.0.1"
    port: int = Field(default=9464, ge=0, le=65_535)
    public_url: str | None = None
    """Where people open the map. Alerts link to it."""
    token: SecretStr | None = None
    token_file: AttachedFile | None = None
    revoked_tokens: TextList = ()
    tile_url: str | None = None
    tile_attribution: str = ""

    @property
    def secret(self) -> str | None:
        """The token, wherever it was given."""
        text = secret_text(self.token, self.token_file)
        return text and text.strip()

    @field_validator("public_url")
    @classmethod
    def _is_bare_address(cls, url: str | None) -> str | None:
        """It is sent to every hook, so it has no room for a password or a token."""
        if url and not _PUBLIC_URL.fullmatch(url):
            raise ValueError("should be like https://map.example.org/, with no user, ? or #")
        return url or None

    @field_validator("revoked_tokens")
    @classmethod
    def _as_ids(cls, tokens: tuple[str, ...]) -> tuple[str, ...]:
        ids = tuple(id_of(token.strip()) for token in tokens)
        if not all(map(TOKEN_ID.fullmatch, ids)):
            raise ValueError("should list tokens of `stream-engine token`, whole or up to the dot")
        return ids

    @field_validator("tile_url")
    @classmethod
    def _is_template(cls, url: str | None) -> str | None:
        if url is not None and not (_TILE_URL.fullmatch(url) and "{z}" in url):
            raise ValueError("should be like https://tiles.example.org/{z}/{x}/{y}.png")
        return url

    @model_validator(mode="after")
    def _has_usable_token(self) -> Self:
        if self.token is not None and self.token_file:
            raise ValueError("give http.token or http.token_file, not both")
        if self.secret is not None and not _TOKEN.fullmatch(self.secret):
            raise ValueError(
                "the token should be 16 to 1,024 ASCII characters with no space, "
                "such as `openssl rand -hex 16` prints"
            )
        return self
