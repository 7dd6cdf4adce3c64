"""How every report names a consumer: by its name, file, line and first words."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from rehearsal_pipeline.model.message import IN_WORDS, STORED_SENTENCE, Message, first_few
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Finding
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.script import TRANSACTION_CONTROL
from rehearsal_pipeline.sql.tokens import line_at, scan

_WORDS_BESIDE_A_NAME, _WORDS_FOR_A_NAME = 32, 64  # in characters
_ID_START = re.compile(r"query:logged-|urn:li:")
_ID_GOES_ON = re.compile(r"[\w#-]")


@dataclass(frozen=True)
class ConsumerLabel:
    title: str
    location: str | None = None  # a file, and for a query its line
    first_words: str | None = None  # of a query
    caller: str | None = None  # of a logged query

    @property
    def text(self) -> str:
        """On one line."""
        place = self.location or self.caller
        location = f" ({place})" if place else ""
        first_words = f": {self.first_words}" if self.first_words else ""
        return f"{self.title}{location}{first_words}"


class ConsumerNames:
    """The consumers of one proof. Its text is the users', so each format has to escape it."""

    def __init__(self, proof: Proof) -> None:
        in_reach = proof.evidence.consumers if proof.evidence else ()
        self._in_reach = {consumer.id: consumer for consumer in in_reach}
        self._out_of_reach = {query.id: query for query in proof.evidence_notes.out_of_reach}
        self._lines, self._callers = proof.evidence_notes.lines, proof.evidence_notes.callers
        self._support = proof.impact_notes.support
        self._id_lengths = sorted({len(consumer.id) for consumer in in_reach}, reverse=True)

    def consumer(self, consumer_id: str) -> Consumer | None:
        return self._in_reach.get(consumer_id) or self._out_of_reach.get(consumer_id)

    def callers(self, consumer_id: str) -> tuple[str, ...]:
        return self._callers.get(consumer_id, ())

    def label(self, consumer_id: str) -> ConsumerLabel:
        consumer = self.consumer(consumer_id)
        if consumer is None:
            return ConsumerLabel(consumer_id)
        title = consumer.id
        if consumer.origin == "catalog" and consumer.name:
            title = f"{consumer.kind} {consumer.name}"
        # Files that cannot reach the table may number 100,000, so their text is not read.
        if consumer.kind != "query" or consumer_id not in self._in_reach:
            lines = self._lines.get(consumer_id)
            return ConsumerLabel(title, f"{consumer.path}:{lines[0]}" if lines else consumer.path)
        room = _WORDS_BESIDE_A_NAME if consumer.name or consumer.path else _WORDS_FOR_A_NAME
        line, words = _first_words(consumer.definition, self._first_unsafe_line(consumer), room)
        location = f"{consumer.path}:{self._in_file(consumer_id, line)}" if consumer.path else None
        callers = self.callers(consumer_id)
        caller = in_words(first_few(callers, 2)) if callers else None
        return ConsumerLabel(title, location, words or None, caller)

    def in_words(self, message: Message) -> str:
        """The sentence, with a name or first words after each id that is a hash or a URN."""
        if message.code == STORED_SENTENCE:  # shown as it was signed
            return in_words(message)
        return self._explained(in_words(message))

    def worded(self, model: BaseModel, **options: Any) -> dict[str, Any]:
        """As JSON for users, with such a sentence in place of each message."""
        if isinstance(model, Finding) and model.id in self._lines:
            model = self._with_lines_of_file(model)
        return model.model_dump(mode="json", context={IN_WORDS: self.in_words}, **options)

    def _in_file(self, consumer_id: str, line: int) -> int:
        """A record counts the lines of a query that is a part of a file from the query's start."""
        if consumer_id not in self._lines:
            return line
        first, last = self._lines[consumer_id]
        return min(first + line - 1, last)

    def _with_lines_of_file(self, finding: Finding) -> Finding:
        reason = finding.reason
        if isinstance(line := reason.params.get("line"), int):
            params = reason.params | {"line": self._in_file(finding.id, line)}
            reason = reason.model_copy(update={"params": params})
        uses = (
            use.model_copy(update={"line": self._in_file(finding.id, use.line)})
            for use in finding.uses
        )
        return finding.model_copy(update={"reason": reason, "uses": tuple(dict.fromkeys(uses))})

    def _first_unsafe_line(self, consumer: Consumer) -> int:
        """A query file may have many statements."""
        support = self._support.get(consumer.id)
        statements = support.statements if support else ()
        return next((statement.line for statement in statements if statement.effect in NOT_SAFE), 1)

    def _explained(self, sentence: str) -> str:
        parts, copied = [], 0
        for start in _ID_START.finditer(sentence):
            is_within_an_id = start.start() < copied
            consumer = None if is_within_an_id else self._named_at(sentence, start.start())
            if consumer is None:
                continue
            end = start.start() + len(consumer.id)
            parts.append(sentence[copied:end])
            copied = end
            description = consumer.name or self.label(consumer.id).first_words
            if description and description not in consumer.id:
                parts.append(f" ({description})")
        return "".join(parts) + sentence[copied:]

    def _named_at(self, sentence: str, start: int) -> Consumer | None:
        for length in self._id_lengths:
            consumer = self._in_reach.get(sentence[start : start + length])
            if consumer and not _ID_GOES_ON.match(sentence, start + length):
                return consumer
        return None


def _first_words(sql: str, from_line: int, room: int) -> tuple[int, str]:
    """The line where the next statement starts, and its start without comments or strings."""
    skipped = sum(len(line) + 1 for line in sql.split("\n")[: from_line - 1])
    words, start, end = "", skipped, skipped
    for token in scan(sql, skipped):
        if token.key == ";":
            if words and words.split()[0].lower() not in TRANSACTION_CONTROL:
                break
            words = ""
            continue
        text = "'…'" if token.kind == "string" else " ".join(token.text.split())
        if not words:
            start = token.start
        elif token.start > end:
            text = f" {text}"
        if len(words + text) > room:
            cut = (words + text)[: room + 1]
            words = f"{cut.rpartition(' ')[0] or cut} …"
            break
        words, end = words + text, token.end
    return line_at(sql, start), words
