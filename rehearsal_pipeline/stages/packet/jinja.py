"""Read a dbt file's Jinja without running any of it."""

from dataclasses import dataclass

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

from rehearsal_pipeline.sql.names import quote

STAND_IN = "rehearsal_jinja"  # in the text, for a relation or whatever else only dbt can compute


class _DbtBlocks(Extension):
    tags = {"data_test", "docs", "materialization", "snapshot", "test"}

    def parse(self, parser: Parser) -> nodes.Node:
        tag = next(parser.stream).value
        while parser.stream.current.type not in ("block_end", "eof"):
            next(parser.stream)
        return nodes.Scope(parser.parse_statements((f"name:end{tag}",), drop_needle=True))


_JINJA = Environment(
    extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols", _DbtBlocks], keep_trailing_newline=True
)


@dataclass(frozen=True)
class Template:
    error_line: int | None = None  # if it is not valid Jinja
    text: str | None = None  # what it renders to, unless it has loops, conditions or macros
    is_exact: bool = False  # `STAND_IN` replaces only relations in the text
    refs: tuple[str, ...] = ()
    sources: tuple[tuple[str, str], ...] = ()


def read_template(source: str) -> Template:
    try:
        tree = _JINJA.parse(source)
    except TemplateSyntaxError as error:
        return Template(error_line=error.lineno)
    calls = [_call(node) for node in tree.find_all(nodes.Call)]
    outputs = [node for node in tree.body if isinstance(node, nodes.Output)]
    parts = [_rendered(node) for output in outputs for node in output.nodes]
    is_flat = len(outputs) == len(tree.body)
    return Template(
        text="".join(STAND_IN if part is None else part for part in parts) if is_flat else None,
        is_exact=is_flat and None not in parts,
        refs=tuple(arguments[-1] for name, arguments in calls if name == "ref" and arguments),
        sources=tuple(
            (arguments[0], arguments[1])
            for name, arguments in calls
            if name == "source" and len(arguments) == 2
        ),
    )


def _call(node: nodes.Call) -> tuple[str, list[str]]:
    """The function's name, and its arguments if all are literals."""
    name = getattr(node.node, "name", None) or getattr(node.node, "attr", "")
    given = [str(argument.value) for argument in node.args if isinstance(argument, nodes.Const)]
    return str(name), given if len(given) == len(node.args) else []


def _rendered(node: nodes.Expr) -> str | None:
    """None, if only dbt could compute it."""
    if isinstance(node, nodes.TemplateData):
        return node.data
    if isinstance(node, nodes.Const):
        return str(node.value)
    if not isinstance(node, nodes.Call):
        return None
    name, arguments = _call(node)
    if name == "quote" and arguments:
        return quote(arguments[0])
    return {"config": "", "ref": STAND_IN, "source": STAND_IN}.get(name)
