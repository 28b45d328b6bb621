"""The frames in which a decoder passes one fleet's pings to its lane."""

from collections.abc import Mapping, Sequence

from stream_engine.core.pings import Pings
from stream_engine.core.state import nest, section
from stream_engine.kafka.storage.formats import BLOCK
from stream_engine.kafka.storage.frames import Frame, stamp_frame, unpack_frame, upgrade_frame
from stream_engine.kafka.watermarks.merger import Block, Progress


def block_frame(block: Block, rejected: Mapping[str, int], newest_s: float) -> Frame:
    """`rejected` counts by reason. `newest_s` is the partition's latest Kafka timestamp."""
    header = {"progress": block.progress.save(), "rejected": rejected, "newest_s": newest_s}
    arrays = {"early": block.early, "arrival_us": block.arrival_us}
    return stamp_frame(BLOCK, Frame(header, nest("pings", block.pings.save()) | arrays))


def read_block(chunks: Sequence[bytes]) -> tuple[Block, dict[str, int], float]:
    header, arrays = upgrade_frame(BLOCK, unpack_frame(chunks))
    pings, progress = Pings.restore(section(arrays, "pings")), Progress.restore(header["progress"])
    block = Block(pings, arrays["early"], arrays["arrival_us"], progress)
    return block, header["rejected"], header["newest_s"]
