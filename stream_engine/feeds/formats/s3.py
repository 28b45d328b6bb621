"""Files on S3. boto3 finds the keys, the region and the endpoint, as every AWS tool does."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra


class S3Path(type(Path())):  # type: ignore[misc]
    """Shown with the two slashes that a path makes one of."""

    def __str__(self) -> str:
        return str(super().__str__().replace("s3:/", "s3://", 1))


class S3File(NamedTuple):
    bucket: str
    key: str
    size_bytes: int

    @property
    def path(self) -> Path:
        return S3Path(f"s3:/{self.bucket}/{self.key}")

    def download(self, target: Path) -> None:
        with _failure_explained():
            _client().download_file(self.bucket, self.key, str(target))


def is_on_s3(path: Path) -> bool:
    return path.parts[:1] == ("s3:",)


def list_s3(path: Path) -> tuple[list[S3File], bool]:
    """The file that the path names, and True. Or else those under it, as a folder gives them."""
    require_extra("s3", "Reading from S3", "boto3")
    if len(path.parts) < 2:
        raise InputError("An address on S3 is like s3://BUCKET/FOLDER.")
    bucket, key = path.parts[1], "/".join(path.parts[2:])
    folder = key and f"{key}/"
    with _failure_explained(f"Cannot read {S3Path(path)}. "):
        files = list(_listed(bucket, folder))
        if not files and (named := next(_listed(bucket, key), None)) and named.key == key:
            return [named], True
    if not files:
        raise InputError(f"Cannot read {S3Path(path)}: there is no such file.")
    shown = (each for each in files if "/." not in f"/{each.key.removeprefix(folder)}")
    return sorted(shown, key=lambda each: (each.path.parent.parts, each.path.name)), False


def _listed(bucket: str, prefix: str) -> Iterator[S3File]:
    for page in _client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for each in page.get("Contents", ()):
            if not each["Key"].endswith("/"):  # Consoles mark a folder with an empty object.
                yield S3File(bucket, each["Key"], each["Size"])


@cache
def _client() -> Any:
    import boto3

    return boto3.Session().client("s3")  # The default session is not safe among threads.


@contextmanager
def _failure_explained(opening: str = "") -> Iterator[None]:
    require_extra("s3", "Reading from S3", "boto3")
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"{opening}S3: {cause}. Check the address, AWS_ENDPOINT_URL and the AWS keys."
        ) from None
