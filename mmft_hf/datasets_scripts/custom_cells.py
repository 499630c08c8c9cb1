"""Times, in the ways that people write them. What could mean two things is asked about."""

import re
import statistics
from collections.abc import Mapping, Sequence

from mmft_hf.datasets_scripts.custom_columns import words_of
from mmft_hf.datasets_scripts.records import Record, as_text

Times = tuple[float | None, float | None]

TIME_UNITS = {"s": 1.0, "ms": 0.001, "min": 60.0}
_UNIT_NAMES = dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "s")
_UNIT_NAMES |= dict.fromkeys(["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], "ms")
_UNIT_NAMES |= dict.fromkeys(["min", "mins", "minute", "minutes"], "min")
_LONGEST_USUAL_SPAN = 500  # seconds; whole numbers further apart than this may be milliseconds
_POINT = r"\d+(?:[:.,]\d+)*(?:\s?m?s)?"
_RANGE = re.compile(rf"[(\[]?\s*({_POINT})\s*(?:-->|[-\u2013,;]|to|\s)\s*({_POINT})\s*[)\]]?")
_TIME = re.compile(
    r"""(?: (?: (\d+): (?=[0-5]?\d:) )?         # hours, before minutes below 60
            (\d+): (?=[0-5]\d(?!\d)) )?         # minutes, before seconds below 60
        (\d+ (?:[.,]\d*)? (?:[eE][-+]?\d\d?)?)  # seconds
        \s* (s|secs?|seconds?|ms)?""",
    re.VERBOSE,
)
_GROUPED = re.compile(r"\d{1,3}([,. ])\d{3}(?!\1)[.,]\d+")  # 1,250.5 or 1.250,5


def read_spans(records: Sequence[Record], roles: Mapping[str, str], unit: str | None) -> list[Times]:
    """Each row's span. Plain numbers are in `unit`, or else in the one that their column's name gives."""
    if unit not in (None, *TIME_UNITS):
        raise ValueError(f"There is no time unit {unit!r}. Choose from: {', '.join(TIME_UNITS)}.")
    start, end = roles.get("start"), roles.get("end")
    if span := roles.get("span"):
        start, end = f"{span} (start)", f"{span} (end)"
        records = [Record(it.place, dict(zip((start, end), _ends(it, span), strict=True))) for it in records]
    if not (start and end):  # `ask` writes either alone
        return [(_time(it, start) or 0.0, _time(it, end)) if start or end else (None, None) for it in records]
    _check_clock_times(records, end)
    unit = unit or ("s" if "model_answer" in roles else None)
    spans = [read_span(record, start, end, unit) for record in records]
    if not (unit or _unit_in(start) or _unit_in(end)):
        _check_not_milliseconds(records, end, spans)
    return spans


def read_span(record: Record, start_column: str, end_column: str, unit: str | None = None) -> Times:
    """Seconds, from a number, mm:ss or hh:mm:ss. A row without either time is about the whole video."""
    if not (record.optional(start_column) or record.optional(end_column)):
        return None, None
    start = _seconds(record, start_column, unit or _unit_in(start_column) or _unit_in(end_column))
    end = _seconds(record, end_column, unit or _unit_in(end_column) or _unit_in(start_column))
    if end < start:
        raise record.error(f"the span ends at {end:g} s, before it starts at {start:g} s.")
    return start, end


def _unit_in(column: str) -> str | None:
    return next((_UNIT_NAMES[word] for word in reversed(words_of(column)) if word in _UNIT_NAMES), None)


def _ends(record: Record, column: str) -> Sequence[str]:
    text = as_text(record.cells.get(column))
    if match := _RANGE.fullmatch(text):
        return match.groups()
    if text.lower() not in ("", "nan-nan", "[]"):
        raise record.error(f"{column!r} is {text!r}, and should be a span like 1.5-4 or [1.5, 4].")
    return "", ""


def _time(record: Record, column: str | None) -> float | None:
    return _seconds(record, column, None) if column and record.optional(column) else None


def _seconds(record: Record, column: str, unit: str | None) -> float:
    text = record.text(column)
    try:
        return parse_time(text, unit or "s")
    except ValueError as error:
        raise record.error(f"in {column!r}, {error} To read whole videos, pass --column start=") from None


def parse_time(text: str, unit: str = "s") -> float:
    """Seconds. `unit` is that of a number which names none."""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) and unit == "ms":
        text = text.replace(",", "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        meanings = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise ValueError(f"the time {text!r} could be {meanings} seconds. Write it as one of those.")
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) and unit == "ms":
        raise ValueError(f"the time {text!r} could be {text.replace('.', '')} ms. Write it as a whole number.")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(f"the time {text!r} should be seconds, mm:ss or hh:mm:ss.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0")[:3])
    scale = 1.0 if ":" in text else TIME_UNITS[_UNIT_NAMES[match[4] or unit]]
    return round(hours * 3600 + minutes * 60 + seconds * scale, 6)


def is_time(text: str) -> bool:
    return bool(_TIME.fullmatch(text))


def is_range(text: str) -> bool:
    return bool(_RANGE.fullmatch(text)) and not is_time(text)


def _check_clock_times(records: Sequence[Record], column: str) -> None:
    """A spreadsheet takes 01:30 for half past one, and saves it as 01:30:00."""
    timed = [record for record in records if record.optional(column)]
    if timed and all(re.fullmatch(r"\d+:\d\d:00", record.text(column)) for record in timed):
        raise timed[0].error(
            f"the time {timed[0].text(column)!r}, like all in {column!r}, ends in :00, as when a spreadsheet has taken "
            "mm:ss for hours and minutes. Write the times as seconds or mm:ss."
        )


def _check_not_milliseconds(records: Sequence[Record], column: str, spans: Sequence[Times]) -> None:
    timed = [record for record in records if record.optional(column)]
    lengths = [end - start for start, end in spans if start is not None and end is not None]
    is_whole = all(re.fullmatch(r"\d+(\.0+)?", record.text(column)) for record in timed)
    if timed and is_whole and statistics.median(lengths) >= _LONGEST_USUAL_SPAN:
        raise timed[0].error(
            f"the time {timed[0].text(column)!r}, like all in {column!r}, could be milliseconds. "
            "Pass --time-unit ms or --time-unit s."
        )
