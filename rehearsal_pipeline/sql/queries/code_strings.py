"""Work out the texts that an expression in a program may have, as far as its file shows them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from rehearsal_pipeline.sql.queries import code_nodes as nodes
from rehearsal_pipeline.sql.queries.code_nodes import Branches, end, inside, start
from rehearsal_pipeline.sql.queries.code_variables import (
    APPENDING,
    Step,
    Variables,
    operands,
    ways_through,
)
from rehearsal_pipeline.sql.queries.languages import Language

if TYPE_CHECKING:
    from ast_grep_py import SgNode

# In a text, these enclose the name of what is only known at run time: any SQL, or a value.
ANY_SQL, VALUE, CLOSE = "\ue000", "\ue001", "\ue002"
MAX_TEXTS = 16
MAX_STEPS = 60
MAX_LENGTH = 200_000

_AROUND_ONE = frozenset(
    """parenthesized_expression parenthesized_statements reference_expression as_expression
    literal_element expression_list else_clause block""".split()  # noqa: SIM905
)
_CHOOSING = ("conditional_expression", "ternary_expression", "conditional", "if_expression")
_LISTS = ("list", "tuple", "array", "array_expression", "composite_literal")
_NAMES = ("identifier", "constant", "attribute", "member_expression", "field_access")
_NUMBERS = re.compile(r"(?:decimal_)?int(?:eger)?(?:_literal)?|number")
_KEEPING_RECEIVER = frozenset(
    """strip lstrip rstrip squish trim chomp freeze dup to_string to_owned into as_str clone
    stripIndent strip_heredoc toString String""".split()  # noqa: SIM905
)
_KEEPING_ARGUMENT = frozenset(
    "dedent cleandoc text SQL TrimSpace StringBuilder StringBuffer".split()  # noqa: SIM905
)
_REPLACING = ("replace", "replaceAll", "replaceFirst", "Replace", "ReplaceAll", "sub", "gsub")
_FORMATTING = ("format", "formatted", "Sprintf", "Fprintf", "sprintf")
_PERCENT = re.compile(
    r"%%|%(?:\[(?P<nth>\d+)\]|(?P<java>\d+)\$|[(<](?P<key>\w+)[)>])?[-+0-9.]*(?P<verb>[a-zA-Z])"
    r"|%\{(?P<ruby>\w+)\}"
)
_BRACES = re.compile(r"\{\{|\}\}|\{(?P<key>[\w.\[\]]*)(?:[!:][^{}]*)?\}")
# A tag sends a substitution as a value, unless it is a fragment. Here it is hardly ever one.
_BEFORE_VALUE = re.compile(r"(?i)(?:[(,|+\-*/\[>~]|\bthen|\belse)\s*\Z")


class Text(NamedTuple):
    content: str
    strings: frozenset[int] = frozenset()  # where the literals that it is made of start


Texts = list[Text]


class Strings:
    def __init__(self, root: "SgNode", language: Language) -> None:
        self.variables = Variables(root, language)
        self._language = language
        imports = nodes.all_of(root, ["import_clause"]) if language.name == "JavaScript" else ()
        self._imported = {name for each in imports for name in re.findall(r"[\w$]+", each.text())}
        self._known: dict[tuple[int, int, str, str | None, bool], Texts] = {}
        self.heredocs = nodes.heredoc_bodies(root) if language.name == "Ruby" else {}

    def of(self, node: "SgNode", separator: str | None = None, *, in_tag: bool = False) -> Texts:
        """`separator` joins the items of a list. Inside a tagged template, a string is a value."""
        key = start(node), end(node), node.kind(), separator, in_tag
        if key not in self._known:
            self._known[key] = _unknown(node.text())  # for a definition that goes in a circle
            texts = list(dict.fromkeys(self._evaluate(node, separator, in_tag) or ()))
            if 0 < len(texts) <= MAX_TEXTS and all(len(t.content) < MAX_LENGTH for t in texts):
                self._known[key] = texts
        return self._known[key]

    def after(
        self, steps: list[Step], use: Branches, separator: str | None = None, in_tag: bool = False
    ) -> Texts:
        """What a variable may hold after these steps."""
        texts: Texts = []
        for run in ways_through(steps[-MAX_STEPS:], use):
            parts = [_unknown(run[0].name)] if run[0].appends else []
            for step in run:
                if step.values is None:
                    parts.append(_unknown(step.name))
                elif step.how == "push_bind":
                    parts.append(_unknown("value", VALUE))
                else:
                    parts += (self.of(value, separator, in_tag=in_tag) for value in step.values)
            texts += _joined(parts, separator or "")
        return list(dict.fromkeys(texts))

    def _evaluate(self, node: "SgNode", separator: str | None, in_tag: bool) -> Texts | None:
        kind, language = node.kind(), self._language
        if kind in _NAMES or kind == "scoped_identifier":
            return self._variable(node.text(), node, separator, in_tag)
        if kind in _AROUND_ONE and (len(parts := inside(node)) == 1 or kind == "as_expression"):
            return self.of(parts[0], separator, in_tag=in_tag)
        if kind in _CHOOSING:
            parts = inside(node)
            choices = parts[::2] if language.name == "Python" else parts[1:]
            return [text for one in choices for text in self.of(one, separator, in_tag=in_tag)]
        if kind == "macro_invocation":
            return self._macro(node)
        if kind in language.calls:
            return self._call(node, separator, in_tag)
        if in_tag:
            return None
        if kind in language.strings:
            return self._literal(node)
        if kind in language.operations:
            return self._operation(node, separator)
        if kind in _LISTS:
            items = inside(node.field("body") or node)
            if separator is not None or not items:
                return _joined([self.of(item) for item in items], separator or "")
        return [Text(node.text())] if _NUMBERS.fullmatch(kind) else None

    def _variable(
        self, name: str, use: "SgNode", separator: str | None = None, in_tag: bool = False
    ) -> Texts:
        steps, is_parameter = self.variables.before(name, use)
        branches = nodes.branches_to(use) if steps else ()
        texts = self.after(steps, branches, separator, in_tag)
        is_set = any(not s.appends and s.branches == branches[: len(s.branches)] for s in steps)
        if (is_parameter and not is_set) or not texts:
            texts += _unknown(name)
        # A declaration without a value, or an empty start, is filled in where we did not see it.
        filled = [text for text in texts if text.strings or text.content]
        is_known = any(text.strings for text in texts) or (name.isupper() and filled)
        return filled if is_known else _unknown(name)  # a number in a variable may be counted up

    def _literal(self, node: "SgNode", *, is_tagged: bool = False) -> Texts:
        opening = re.match(r"\w*.{0,4}", node.text())
        head = opening[0] if opening else ""
        prefix = re.split("['\"]", head)[0].lower() if self._language.name == "Python" else ""
        is_raw = node.kind().startswith("raw") or "r" in prefix
        is_plain = self._language.name == "Ruby" and bool(re.match(r"'|%q|<<[~-]?'", head))
        parts = [[Text("", frozenset({start(node)}))]]
        for child in inside(self.heredocs.get(start(node), node)):
            kind, text = child.kind(), child.text()
            if kind in ("interpolation", "template_substitution") and inside(child):
                expression = inside(child)[0]
                texts = self.of(expression, in_tag=is_tagged)
                is_value = is_tagged and bool(_BEFORE_VALUE.search(parts[-1][0].content[-40:]))
                is_value &= expression.text() not in self._imported  # that may well be a fragment
                if is_value and not any(each.strings for each in texts):
                    texts = _unknown(expression.text(), VALUE)
                parts.append(texts)
            elif kind.endswith(("content", "fragment", "escape_sequence")):
                if is_plain:
                    text = re.sub(r"\\(['\\])", r"\1", text)
                elif not is_raw:
                    text = nodes.unescaped(text)
                parts.append([Text(re.sub(r"([{}])\1", r"\1", text) if "f" in prefix else text)])
        return _joined(parts)

    def _operation(self, node: "SgNode", separator: str | None) -> Texts | None:
        sign = nodes.operator(node)
        if sign in ("", "+"):  # literals side by side have none
            parts = operands(node) if sign else inside(node)
            return _joined([self.of(part, separator) for part in parts], separator or "")
        if sign == "%":
            template, given = inside(node)[0], inside(node)[-1]
            is_several = given.kind() in ("tuple", "array", "dictionary", "hash")
            return self._format(template, inside(given) if is_several else [given], _PERCENT)
        return None

    def _call(self, node: "SgNode", separator: str | None, in_tag: bool) -> Texts | None:
        receiver, name, arguments = nodes.call_of(node)
        first = arguments[0] if arguments else None
        if first and first.kind() == "template_string" and end(first) == end(node):
            return self._literal(first, is_tagged=name not in ("raw", "dedent", "stripIndent"))
        if in_tag:
            return None
        owner = receiver.text() if receiver and end(receiver) - start(receiver) < 40 else ""
        is_static = not receiver or owner in ("String", "fmt", "strings", "util")
        is_new = name in ("new", "from") and bool(re.search("String|QueryBuilder", owner))
        if name in _KEEPING_ARGUMENT or is_new:
            return self.of(first) if first else [Text("")]
        if name == "make":
            return [Text("")]
        if name in _FORMATTING and first:
            style = _BRACES if self._language.name == "Python" else _PERCENT
            given = [receiver, *arguments] if receiver and not is_static else arguments
            template, *values = given[name == "Fprintf" :] or [first]
            return self._format(template, values, style)
        if name.lower() == "join" and receiver and first:
            if is_static and len(arguments) == 2:
                between, items = arguments[::-1] if name == "Join" else arguments
            else:
                is_python = self._language.name == "Python"
                between, items = (receiver, first) if is_python else (first, receiver)
            joint, *others = self.of(between)
            if others or not joint.strings:
                return None
            return _joined([[Text("", joint.strings)], self.of(items, joint.content)])
        if name in _REPLACING and (edited := first if is_static else receiver):
            texts = [text for text in self.of(edited) if text.strings]
            return _joined([texts, _unknown("replaced")], " ") if texts else None
        if name == "Identifier" and first:  # psycopg's
            parts = [_joined([[Text('"')], self.of(each), [Text('"')]]) for each in arguments]
            return _joined(parts, ".")
        if receiver and name in _KEEPING_RECEIVER:
            return self.of(receiver, separator)
        if receiver and name in (*APPENDING, "concat") and receiver.kind() != "identifier":
            added = [_unknown("value", VALUE)] if name == "push_bind" else map(self.of, arguments)
            return _joined([self.of(receiver), *added])
        return None

    def _macro(self, node: "SgNode") -> Texts | None:
        def of_tokens(tokens: Sequence["SgNode"]) -> Texts:
            if any(token.text() != "+" for token in tokens[1::2]):
                return _unknown("".join(token.text() for token in tokens))
            return _joined([self.of(token) for token in tokens[::2]])

        name = node.children()[0].text().rpartition(":")[2]
        arguments = list(filter(None, nodes.macro_arguments(node)))
        if name == "concat":
            return _joined(list(map(of_tokens, arguments)))
        if name.startswith("query"):  # sqlx's
            return next((t for t in map(of_tokens, arguments) if t[0].strings), None)
        if name not in ("format", "formatcp", "formatdoc") or not arguments:
            return None
        values: dict[str, Texts] = {}
        for number, tokens in enumerate(arguments[1:]):
            is_named = len(tokens) > 2 and tokens[1].text() == "="
            key = tokens[0].text() if is_named else str(number)
            values[key] = of_tokens(tokens[2:] if is_named else tokens)
        templates = of_tokens(arguments[0])
        for key in _BRACES.findall(templates[0].content):
            if key.isidentifier() and key not in values:
                values[key] = self._variable(key, node)
        return [text for each in templates for text in _filled(each, values, _BRACES)]

    def _format(
        self, template: "SgNode", arguments: Sequence["SgNode"], style: re.Pattern[str]
    ) -> Texts | None:
        templates = self.of(template)
        if not any(text.strings for text in templates):
            return None
        values = {}
        for number, argument in enumerate(arguments):
            if argument.kind() in ("keyword_argument", "pair"):
                parts = inside(argument)
                values[parts[0].text().strip("'\":")] = self.of(parts[-1])
            else:
                values[str(number)] = self.of(argument)
        return [text for each in templates for text in _filled(each, values, style)]


def _unknown(expression: str, kind: str = ANY_SQL) -> Texts:
    name = re.match(r"[\W\d]*([\w.]*)", expression[:60], re.ASCII)
    last = name[1].strip(".").rpartition(".")[2] if name else ""
    return [Text(f"{kind}{last if last.isidentifier() else 'value'}{CLOSE}")]


def _joined(parts: Sequence[Texts], separator: str = "") -> Texts:
    """Each combination. If there are too many, as few as have each text of each part."""
    combinations: Iterable[Sequence[Text]] = product(*parts)
    if prod(map(len, parts)) > MAX_TEXTS:
        rounds = range(max(map(len, parts)))
        combinations = ([part[n % len(part)] for part in parts] for n in rounds)
    return [
        Text(
            separator.join(text.content for text in texts if text.content),
            frozenset().union(*(text.strings for text in texts)),
        )
        for texts in combinations
    ]


def _filled(template: Text, values: Mapping[str, Texts], style: re.Pattern[str]) -> Texts:
    return _joined([[Text("", template.strings)], *_parts(template.content, values, style)])


def _parts(template: str, values: Mapping[str, Texts], style: re.Pattern[str]) -> Iterator[Texts]:
    copied, position = 0, 0
    for found in style.finditer(template):
        yield [Text(template[copied : found.start()])]
        copied, fields = found.end(), found.groupdict()
        if found[0] in ("%%", "{{", "}}", "%n"):
            yield [Text("\n" if found[0] == "%n" else found[0][0])]
            continue
        if nth := fields.get("nth") or fields.get("java"):
            position = int(nth) - 1
        key = fields["key"] or fields.get("ruby")
        if not key:
            key, position = str(position), position + 1
        if fields.get("verb") in ("d", "f", "L"):
            yield _unknown("value", VALUE)
        else:
            yield values.get(key) or _unknown(key)
    yield [Text(template[copied:])]
