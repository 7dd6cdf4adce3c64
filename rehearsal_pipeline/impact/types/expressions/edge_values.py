"""Values on which to try a conversion: the column's own, and those at which types disagree."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation

from rehearsal_pipeline.impact.delta.conversion import Conversion, Text
from rehearsal_pipeline.rows.values import Values
from rehearsal_pipeline.sandbox.schema import Schema, Type
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import literal, quote

_OWN_VALUES = 24
# Everyday values that sort, divide, round or print differently in another type.
_ORDINARY = {
    "N": [
        "0",
        "1",
        "2",
        "3",
        "7",
        "9",
        "10",
        "25",
        "99",
        "100",
        "104",
        "250",
        "290",
        "1000",
        "12345",
        "0.1",
        "0.2",
        "0.5",
        "2.5",
        "3.5",
        "19.99",
        "10.005",
        "1.2345",
        "33.333333",
        "-1",
        "-7",
        "-10",
        "-2.5",
    ],
    "S": [
        "a",
        "B",
        "b",
        "abc",
        "Abc",
        "ABC",
        "a b",
        "a ",
        "",
        "é",
        "É",
        "10",
        "9",
        "2",
        "7",
        "007",
        "2.50",
    ],
    "B": ["true", "false"],
    "T": ["1 hour", "90 minutes", "1 day", "24 hours", "1 month", "30 days", "0.5 seconds"],
    # Around midnight, and around the clock changes of Europe and America.
    "D": [
        f"2024-{day} {time}"
        for day in ("01-01", "03-09", "03-10", "03-31", "06-30", "10-27", "11-03")
        for time in ("00:00", "02:30", "23:59:59.5")
    ],
    "json": [
        '{"b":1,  "a":[1.0,2]}',
        '{"a":1,"a":2}',
        '{"a": 1}',
        '{"a": 1.0}',
        "[1, 2]",
        '"a"',
        "1",
        "null",
    ],
}
_EXTREME = {
    "N": [
        *(
            sign + str(2**bits - step)
            for bits in (15, 24, 31, 53, 63)
            for step in (1, 0, -1)
            for sign in ("", "-")
        ),
        *("9" * digits for digits in (*range(1, 41), 400)),
        *("0." + "0" * zeros + "1" for zeros in (*range(21), 400)),
        *("1.234567890123456789", "NaN", "Infinity"),
    ],
    "S": ["x" * 100_000, " a", "ünï"],
    "D": ["2024-06-30 12:34:56.123456", "2024-06-30 12:34:56+05:45", "infinity", "0001-01-01"],
    "T": ["1 year 1 day 0.000001 seconds"],
    "json": ['"\\u0000"'],
    "B": [],
}


class EdgeValues:
    def __init__(
        self, session: Session, schema: Schema, conversion: Conversion, *, own_rows: bool
    ) -> None:
        """`own_rows`: the table's rows are the user's, and so say what its values are like."""
        self.session, self.schema, self.conversion = session, schema, conversion
        self.values, self.column = Values(session, schema), conversion.column
        self.old, self.new = (schema.types[of.type_oid] for of in (self.column, conversion))
        self.own_rows = own_rows
        self._exact: dict[str, bool] = {}
        self._admitted: dict[str, bool] = {}
        name, table = quote(self.column.name), conversion.table.quoted
        rows = session.attempt(
            f"SELECT {name}, {conversion.of()} FROM {table} WHERE {name} IS NOT NULL "
            f"LIMIT {_OWN_VALUES}"
        ).rows
        self._own_pairs = list(dict.fromkeys((row[0], row[1]) for row in rows))
        self._own: dict[Text, Text] = dict(self._own_pairs)
        own = [text for text in self._own if text is not None] if own_rows else []
        self._takes_lossy = not own or not all(map(self.is_exact, own))
        self._takes_negative = not own or any(text.startswith("-") for text in own)

    def pairs(self, near: Iterable[str] = ()) -> list[tuple[Text, Text]]:
        """Values that the column may well hold, each with what it becomes."""
        if self.conversion.other_columns:
            return self._own_pairs
        beside = (value for text in self._held(near) for value in _neighbours(text))
        made = self._held([*beside, *self._ordinary()])
        likely: list[Text] = [
            text
            for text in made
            if (self._takes_lossy or self.is_exact(text))
            and (self._takes_negative or not text.startswith("-"))
        ]
        if not self.column.has_no_nulls:
            likely.append(None)
        images = zip(likely, self.conversion.images(self.session, likely), strict=True)
        converted = {old: new for old, new in images if not isinstance(new, Failure)}
        return list((self._own | converted).items())

    def misfits(self, *, admitted: bool = True) -> list[str]:
        """Values of the old type that the new one refuses or alters. `admitted`: by the checks."""
        lengths = (int(size) + 1 for size in re.findall(r"\((\d+)", self.conversion.type))
        texts = [*self._ordinary(), *self._of(self.old, _EXTREME), *("x" * n for n in lengths)]
        held = self._held(texts) if admitted else list(self.values.valid(texts, self.column.type))
        images = zip(held, self.conversion.images(self.session, held), strict=True)
        return [old for old, new in images if isinstance(new, Failure) or not self.is_exact(old)]

    def spanning(self) -> list[str]:
        """Values from all over the new type, and those at the ends of the old one."""
        old, new = self.column.type, self.conversion.type
        sizes = (int(size) for size in re.findall(r"\((\d+)", f"{old} {new}"))
        long = [letter * n for size in sizes for n in (size, size + 1) for letter in "x1"]
        was = self.values.valid(
            [*self._of(self.old, _ORDINARY), *self._of(self.old, _EXTREME)], old
        )
        texts = [*was, *self._of(self.new, _ORDINARY), *self._of(self.new, _EXTREME)]
        if self._element(self.new).category in "SV":
            texts += [f"{{{text}}}" for text in long] if self.new.category == "A" else long
        # Nobody widens a column in order to store NaN or infinity.
        finite = (text for text in texts if not re.search("NaN|[Ii]nfinity", text))
        valid = dict.fromkeys(self.values.valid(finite, new))
        return [text for text in valid if self._passes_checks(text, new)]

    @property
    def is_harmless(self) -> bool:
        """Every value of the old type is kept, so the rows need not be looked at."""
        conversion, is_text = self.conversion, self.new.name in ("text", "varchar")
        if not conversion.is_cast or self.new.kind == "d":
            return False
        if conversion.type == self.column.type or (is_text and conversion.typmod < 0):
            return not self.misfits(admitted=False)
        known = self.old.kind == "e" or _family(self._element(self.old)) in _EXTREME
        narrows = self.old.oid == self.new.oid and self.column.typmod < 0
        return known and not narrows and not self.misfits(admitted=False)

    @property
    def only_relabels(self) -> bool:
        """Whether the change only widens text or varchar, which share their operators."""
        is_plain = self.conversion.is_cast and self.conversion.collate == self.column.collate
        is_wider = self.conversion.typmod < 0 or 0 <= self.column.typmod <= self.conversion.typmod
        return is_plain and is_wider and {self.old.name, self.new.name} <= {"text", "varchar"}

    @property
    def raw_spellings(self) -> list[str]:
        """Input that the two types need not read alike, though both take it."""
        if self.old.name in ("timestamp", "timestamptz"):
            return [f"{text}{offset}" for text in _ORDINARY["D"] for offset in ("+05", "-05")]
        return _ORDINARY["json"] if _family(self.old) == "json" else []

    def nth(self, n: int) -> Text:
        """A value for a generated row. Later ones differ from each other, for a unique key."""
        pool = [old for old, new in self.pairs() if old and new is not None and self.is_exact(old)]
        of_types = ((self.old, self.column.type), (self.new, self.conversion.type))
        counted = self._held(
            filter(None, (self.values.nth(of.oid, name, n) for of, name in of_types))
        )
        fitting = [text for text in counted if self.is_exact(text) and self.accepts(text)]
        if pool and (n < len(pool) or not fitting):
            return pool[n % len(pool)]
        return next(iter(fitting), None)

    def accepts(self, text: str) -> bool:
        """Whether a trial run may store this value without being unfair to the new type."""
        value = self.values.cast(text, self.column.type)
        if value is None or value in self._own or self.conversion.other_columns:
            return True
        [image] = self.conversion.images(self.session, [value])
        return not isinstance(image, Failure) and (self._takes_lossy or self.is_exact(value))

    def is_exact(self, text: str) -> bool:
        """Cast to the new type and back, it is the same. Without such casts nothing is lost."""
        old, new = self.column.type, self.conversion.type
        if text not in self._exact:
            value = f"CAST({literal(text)} AS {old})"
            reply = self.session.attempt(f"SELECT {value}, {value}::{new}::{old}")
            was, back = reply.rows[0] if reply.rows else (None, None)
            self._exact[text] = is_same_value(was, back, self.old)
        return self._exact[text]

    def of_type(self, of: Type, type_name: str) -> list[str]:
        spelled = [
            *self._of(of, _ORDINARY),
            *(self.values.nth(of.oid, type_name, n) for n in (1, 2, 3)),
        ]
        return list(
            dict.fromkeys(self.values.valid((s for s in spelled if s is not None), type_name))
        )

    def _ordinary(self) -> list[str]:
        checks = [c.definition for c in self.conversion.table.constraints if c.kind == "c"]
        near = self.values.near((c for c in checks if self.column.name in c), 1)
        # The new type's values too, since few strings are a number, a date or a label.
        return [
            *self.of_type(self.old, self.column.type),
            *self.of_type(self.new, self.conversion.type),
            *near,
        ]

    def _element(self, of: Type) -> Type:
        inner = self.schema.types.get(of.inner)
        return self._element(inner) if inner and (of.kind == "d" or of.category == "A") else of

    def _of(self, of: Type, by_family: dict[str, list[str]]) -> list[str]:
        element = self._element(of)
        texts = element.labels or by_family.get(_family(element), [])
        if of.category != "A":
            return texts
        items = ['"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts]
        runs = (items[start : start + length] for length in (1, 3) for start in range(len(items)))
        return ["{" + ",".join(run) + "}" for run in runs]

    def _held(self, texts: Iterable[str]) -> list[str]:
        """As the column would hold them, without those that its type or checks refuse."""
        valid = dict.fromkeys(self.values.valid(texts, self.column.type))
        return [text for text in valid if self._is_admitted(text)]

    def _is_admitted(self, text: str) -> bool:
        if text not in self._admitted:
            self._admitted[text] = self._passes_checks(text, self.column.type)
        return self._admitted[text]

    def _passes_checks(self, text: str, type_name: str) -> bool:
        """Whether the value passes the CHECK constraints that read this column alone."""
        table, column = self.conversion.table, self.column
        checks = [
            f"({check.expression}) IS NOT FALSE"
            for check in self.schema.attached_to[table.oid]
            if check.kind == "constraint"
            and check.expression
            and not check.definition.endswith("NOT ENFORCED")
            and {(oid, number) for oid, number in check.columns} == {(table.oid, column.number)}
        ]
        row = f"SELECT CAST({literal(text)} AS {type_name}) AS {quote(column.name)}"
        query = f"SELECT FROM ({row}) s WHERE {' AND '.join(checks)}"
        return not checks or bool(self.session.attempt(query).rows)


def is_same_value(first: Text, second: Text, of: Type) -> bool:
    """1.5 and 1.50 are one number."""
    if first != second and first and second and of.category == "N":
        with suppress(InvalidOperation):
            return Decimal(first) == Decimal(second)
    return first == second


def _family(of: Type) -> str:
    return "json" if of.name in ("json", "jsonb") else of.category


def _neighbours(text: str) -> Iterator[str]:
    """A literal's value, and those on either side of it."""
    yield text
    with suppress(InvalidOperation):
        number = Decimal(text)
        yield from (
            str(number + Decimal(step)) for step in ("1", "-1", "0.4", "-0.4", "0.004", "-0.004")
        )
        return
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        steps = (0.1, -0.1, 1800, -1800, 86_400, -86_400)
        yield from (str(moment + timedelta(seconds=step)) for step in steps)
        return
    yield from (text.upper(), text.lower(), text + " ")
