"""Numbers over time, in bounded space."""

import msgspec


class Series(msgspec.Struct):
    """A row is a time, in any unit, then the greatest of each value within one step. The step
    doubles whenever there are too many rows, so no peak is ever lost."""

    step: int
    max_rows: int
    rows: list[list[int]] = []
    last: int = 0
    """The time of the last values, which a row's own time may be up to a step before."""

    def add(self, time: int, *values: int) -> None:
        self.last = time
        self._merge([time, *values])
        while len(self.rows) > self.max_rows:
            self.step *= 2
            finer, self.rows = self.rows, []
            for row in finer:
                self._merge(row)

    def forget_before(self, time: float) -> None:
        while self.rows and self.rows[0][0] < time:
            del self.rows[0]

    def _merge(self, row: list[int]) -> None:
        if self.rows and self.rows[-1][0] // self.step == row[0] // self.step:
            self.rows[-1][1:] = map(max, self.rows[-1][1:], row[1:])
        else:
            self.rows.append(row)
