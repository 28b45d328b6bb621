"""Lets a consumer take record batches unparsed.

aiokafka parses on the event loop, and copies each record into a dataclass. Both cost more than
decoding the ping does. It has no public way around that, which is why its version is pinned.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka import errors
from aiokafka.consumer import fetcher


def whole_batches(value: bytes) -> bytes:
    """As a consumer's `value_deserializer`: `getmany` then gives committed batches, each an
    iterator of records. The first may begin before the consumer's position."""
    return value


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Iterator[Any]:
        if self._value_deserializer is not whole_batches:
            yield from super()._unpack_records()
            return
        while self._records.has_next():
            batch = self._records.next_batch()
            if self._check_crcs and not batch.validate_crc():
                raise errors.CorruptRecordException("A batch's checksum does not match.")
            is_wanted = not self._is_aborted(batch) and not batch.is_control_batch
            self.next_fetch_offset = batch.next_offset
            if is_wanted:
                yield batch

    def _is_aborted(self, batch: Any) -> bool:
        if not batch.is_transactional:
            return False
        self._consume_aborted_up_to(batch.base_offset)
        if batch.is_control_batch and self._contains_abort_marker(batch):
            self._aborted_producers.discard(batch.producer_id)
        return batch.producer_id in self._aborted_producers


fetcher.PartitionRecords = _PartitionRecords
