"""How the page's large parts travel: as gzipped JSON in base64, unpacked only when shown."""

import base64
import gzip
from typing import Any

import orjson


def pack(value: object) -> str:
    content = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    return base64.b64encode(gzip.compress(content, compresslevel=2, mtime=0)).decode()


def unpack(packed: str) -> Any:
    return orjson.loads(gzip.decompress(base64.b64decode(packed)))
