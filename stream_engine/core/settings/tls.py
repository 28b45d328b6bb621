"""The keys of every section that describes a connection with TLS and a login."""

from pydantic import SecretStr

from stream_engine.core.settings.base import AttachedFile, Section


class TlsSection(Section):
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: AttachedFile | None = None
