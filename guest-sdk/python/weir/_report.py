"""Logs and metrics, buffered and sent to weir once for each call."""

import logging
from collections.abc import Callable
from typing import Literal

from ._errors import describe, printable

Instrument = Literal["COUNTER", "GAUGE", "HISTOGRAM"]
Lines = list[tuple[int, str]]
Metrics = dict[tuple[str, Instrument], list[float]]

# Send early rather than let a busy function fill its memory.
_MAX_BUFFERED = 256
_MAX_SAMPLES = 4096


class Report(logging.Handler):
    """Outside weir, as in unit tests, it has no destination and drops what it is given."""

    def __init__(self) -> None:
        super().__init__()
        self.destination: Callable[[Lines, Metrics], None] | None = None
        self._lines: Lines = []
        self._metrics: Metrics = {}

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = printable(self.format(record))
        except Exception as error:  # by `logging`'s custom, a bad message fails nothing
            message = f"cannot format a log message: {describe(error)}"
        # That prefix is kept for the reason of a trap, and would keep this line from the log.
        self._lines.append((record.levelno, " " * message.startswith("fatal: ") + message))
        if len(self._lines) >= _MAX_BUFFERED:
            self.send()

    def measure(self, name: str, instrument: Instrument, sample: float) -> None:
        sample = float(sample)
        samples = self._metrics.get((name, instrument))
        if samples is None:
            samples = self._metrics[printable(name), instrument] = [sample]
        elif instrument == "HISTOGRAM":
            samples.append(sample)
        else:
            samples[0] = samples[0] + sample if instrument == "COUNTER" else sample
        if len(samples) >= _MAX_SAMPLES or len(self._metrics) >= _MAX_BUFFERED:
            self.send()

    def send(self) -> None:
        if self._lines or self._metrics:
            lines, metrics, self._lines, self._metrics = self._lines, self._metrics, [], {}
            if self.destination is not None:
                self.destination(lines, metrics)


REPORT = Report()


def count(name: str, amount: float = 1) -> None:
    """Adds to a counter. Like every metric it counts work done, including work that is repeated."""
    REPORT.measure(name, "COUNTER", amount)


def gauge(name: str, value: float) -> None:
    """Sets a gauge."""
    REPORT.measure(name, "GAUGE", value)


def observe(name: str, sample: float) -> None:
    """Adds a sample to a histogram."""
    REPORT.measure(name, "HISTOGRAM", sample)
