"""How `publish` logs in to a live feed. `docs/reference/settings.md` explains each setting."""

import re
from typing import Self

from pydantic import SecretStr, model_validator

from stream_engine.core.settings.base import AttachedFile, secret_text
from stream_engine.core.settings.tls import TlsSection

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+) *:\s*([!-~][ -~]*)", re.ASCII)


class SourceSettings(TlsSection):
    section = "source"
    headers: SecretStr | None = None
    headers_file: AttachedFile | None = None
    client_id: str | None = None

    def request_headers(self) -> dict[str, str]:
        text = secret_text(self.headers, self.headers_file) or ""
        headers = {}
        for line in filter(None, map(str.strip, text.splitlines())):
            if not (match := _HEADER.fullmatch(line)):
                raise ValueError("headers should have one `Name: value` on each line, in ASCII")
            headers[match[1]] = match[2]
        return headers

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.request_headers()
        if (self.password and self.password_file) or (self.headers and self.headers_file):
            raise ValueError("takes a secret or its file, but not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self
