"""Settle how a column of text writes its numbers or dates, from examples of each shape in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from liftwise.core.messages import Message, Option
from liftwise.sources import strict
from liftwise.sources.failures import UnreadableError
from liftwise.sources.fragments import from_wall, replaced, sql
from liftwise.sources.strict import Stored

NOT_A_NUMBER = "which is not a finite number. Correct it, or leave the cell empty"
NOT_A_TIME = "which is not a date or a time. Write it as 2026-03-01 or 2026-03-01T09:30:00Z"

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL|kr|zł)"
_DRESSED = re.compile(
    rf"'?(?P<open>\()?(?P<sign>[-+−])?\s?(?P<before>{_CURRENCY})?\s?(?(sign)|(?(open)|[-+−]?))"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)"
    rf"\s?(?(before)|(?P<after>{_CURRENCY}|%)?)(?(open)\))"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'’\s][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}

_CLOCK = re.compile(
    r"(?P<join>T|,? +)[0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9]{2}(?P<fraction>[.,][0-9]{1,6})?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<gap> ?)(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[-+][01][0-9]:?[0-5][0-9]))?$"
)
_NUMERIC_DATE = re.compile(r"([0-9]{1,2})([-/.] ?)([0-9]{1,2})\2([0-9]{4}|[0-9]{2})")
_PLAIN_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y"),
)


@dataclass(frozen=True)
class NumberSpelling:
    changes: tuple[tuple[str, str], ...]  # what turns the text into a plain number, in order
    percent: bool

    def read(self, stored: Stored) -> exp.Expr:
        value = strict.number(Stored(replaced(stored.text, self.changes), "text"))
        return sql("x / 100", x=value) if self.percent else value


def settle_number(examples: Sequence[str], decimal: str | None, whole: bool = False) -> NumberSpelling:
    """The one way to read all of these as numbers, which for counts must be `whole`."""
    digits, units = {}, {}
    for value in examples:
        found = _DRESSED.fullmatch(value.strip())
        if not found or (found["open"] and found["sign"]):
            raise UnreadableError(value, NOT_A_NUMBER)
        digits[value] = found["digits"]
        units[found["before"] or found["after"] or ""] = value
    named = sorted(unit for unit in units if unit)
    if len(named) > 1 or (named == ["%"] and "" in units):
        first, *_, last = (units[unit] for unit in sorted(units)[-2:])
        raise UnreadableError(last, f"but also {first!r}. Write the whole column in one unit")
    mark, unit = _decimal_mark(digits, decimal, whole), "".join(named)
    used = {character for value in examples for character in value.replace(unit, "")}
    kept = {mark: ".", "−": "-", "(": "-"}
    dropped = [*named, *sorted(used - {*"0123456789eE+-", *kept})]
    changes = [(old, "") for old in dropped] + [
        (old, new) for old, new in kept.items() if old in used - {new}
    ]
    return NumberSpelling(tuple(changes), percent=unit == "%")


def _decimal_mark(digits: dict[str, str], declared: str | None, whole: bool) -> str:
    misfits = {
        mark: [value for value, text in digits.items() if not pattern.fullmatch(text)]
        for mark, pattern in _DIGITS.items()
    }
    if nonsense := [value for value in misfits["."] if value in misfits[","]]:
        raise UnreadableError(nonsense[0], NOT_A_NUMBER)
    if declared and misfits[declared]:
        why = f'which is not a number with the decimal mark "{declared}". Correct it, or change '
        raise UnreadableError(misfits[declared][0], Message(why, Option("decimal")))
    if misfits["."] and misfits[","]:
        why = f"but also {misfits[','][0]!r}. Use one decimal mark in the whole column"
        raise UnreadableError(misfits["."][0], why)
    marked = [value for value, text in digits.items() if "." in text or "," in text]
    if marked and not (declared or misfits["."] or misfits[","]):
        if whole and not all(digits[value].endswith("000") for value in marked):  # 10,100 units, not 10.1
            return "." if "," in digits[marked[0]] else ","
        why = "where the mark could set off decimals or thousands. Give the decimal mark: "
        raise UnreadableError(marked[0], Message(why, Option("decimal", "."), " or ", Option("decimal", ",")))
    return declared or ("," if misfits["."] else ".")


@dataclass(frozen=True)
class TimeSpelling:
    formats: tuple[str, ...]  # for strptime
    counted: bool  # some values are Unix times or a spreadsheet's day numbers

    def read(self, stored: Stored, zone: str) -> exp.Expr:
        text = sql("TRIM(x)", x=stored.text)
        readings = [strict.iso_time(text, zone)]
        if self.counted:
            count = strict.number(Stored(text, "text"))
            readings.append(strict.counted_time(count, zone))
        for form in self.formats:
            parsed = exp.Anonymous(this="TRY_STRPTIME", expressions=[text.copy(), exp.Literal.string(form)])
            time = sql("UTC_MICROS(x)" if "%z" in form else "WALL_MICROS(x)", x=parsed)
            zoned = form.endswith(("%z", "Z", "UTC", "GMT"))
            readings.append(time if zoned else from_wall(time, zone))
        return exp.Coalesce(this=readings[0], expressions=readings[1:])


def settle_time(examples: Sequence[str], day_first: bool | None) -> TimeSpelling:
    """The one way to read all of these as dates or times."""
    formats, counted = set(), False
    numeric: dict[str, tuple[re.Match[str], str]] = {}
    for value in examples:
        date, clock = _split_clock(value.strip())
        if re.fullmatch(f"{strict.ISO_NAIVE}|{strict.ISO_INSTANT}", value.strip()):
            continue
        if re.fullmatch(r"([0-9]{5}|[0-9]{9,19})(\.[0-9]+)?", value.strip()):
            counted = True
        elif found := _NUMERIC_DATE.fullmatch(date):
            numeric[value] = found, clock
        elif form := next((form for form in _PLAIN_DATES if _fits(date, form)), None):
            formats.add(form + clock)
        else:
            raise UnreadableError(value, NOT_A_TIME)
    if day_first is None:
        day_first = _day_comes_first({value: found for value, (found, _) in numeric.items()})
    for value, (found, clock) in numeric.items():
        fields = ("%d", "%m") if day_first else ("%m", "%d")
        form = found[2].join((*fields, "%Y" if len(found[4]) == 4 else "%y"))
        if not _fits(found[0], form):
            raise UnreadableError(
                value, f"which is not a date with the {'day' if day_first else 'month'} first"
            )
        formats.add(form + clock)
    # %Y would also take the 24 of 01/02/24, as the year 24; so %y, which sorts after it, must go first.
    return TimeSpelling(tuple(sorted(formats, key=lambda form: ("%y" not in form, form))), counted)


def _split_clock(value: str) -> tuple[str, str]:
    """The date as written, and the strptime format of whatever follows it."""
    found = _CLOCK.search(value)
    if not found:
        return value, ""
    form = found["join"] + ("%I:%M" if found["half"] else "%H:%M") + (":%S" if found["seconds"] else "")
    form += f"{found['fraction'][0]}%f" if found["fraction"] else ""
    form += f"{found['half'][:-2]}%p" if found["half"] else ""
    return value[: found.start()], form + found["gap"] + ("%z" if found["offset"] else found["utc"] or "")


def _fits(date: str, form: str) -> bool:
    try:
        # strptime would read the week 201446 as 2014-4-6.
        return datetime.strptime(date, form).year >= 1900 and (form != "%Y%m%d" or len(date) == 8)
    except ValueError:
        return False


def _day_comes_first(dates: dict[str, re.Match[str]]) -> bool:
    day_first = [value for value, found in dates.items() if int(found[1]) > 12]
    month_first = [value for value, found in dates.items() if int(found[3]) > 12]
    if impossible := [value for value in day_first if value in month_first]:
        raise UnreadableError(impossible[0], NOT_A_TIME)
    if day_first and month_first:
        raise UnreadableError(month_first[0], f"but also {day_first[0]!r}. Write every date in one order")
    short = {value: found for value, found in dates.items() if len(found[4]) == 2}
    firsts, lasts = ({found[field] for found in short.values()} for field in (1, 4))
    if day_first and len(lasts) > len(firsts):  # 26-03-01, 26-03-02, ...: no test runs one day a year
        raise UnreadableError(
            next(iter(short)), "where the year may come first. Write years with four digits"
        )
    unclear = [value for value, found in dates.items() if int(found[1]) != int(found[3])]
    if unclear and not day_first and not month_first:
        cure = Message("Say which: ", Option("day_first", True), " or ", Option("day_first", False))
        raise UnreadableError(
            unclear[0], Message("where either the day or the month could come first. ", cure)
        )
    return not month_first
