"""A logged statement has parameters where it had literals, and those take a new type too easily."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution, resolve
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.queries.constants import WITH_STAND_INS
from rehearsal_pipeline.sql.tokens import identifiers, scan
from rehearsal_pipeline.sql.tree import Node, walk

_INTEGERS = {20, 21, 23}
_CALLS = ("FUNCEXPR", "OPEXPR")
# For these any value of a parameter shows a difference, if one does.
_ANY_VALUE_WILL_DO = frozenset(
    """= <> < > <= >= || concat concat_ws json_build_object jsonb_build_object json_build_array
    jsonb_build_array""".split()  # noqa: SIM905
)


def hidden_literals(pair: Pair, type_judge: TypeChangeJudge, after: Session) -> Assessment:
    types = zip(pair.before.parameter_types, pair.after.parameter_types, strict=False)
    retyped = {f"${number}" for number, (was, now) in enumerate(types, 1) if was != now}
    if not retyped:
        return UNAFFECTED
    conversion = type_judge.conversion
    if type_judge.edge_values.old.category in "NB":
        # Such a literal has a type of its own: `zip = 10115` fails once zip is text.
        sql = pair.before.sql
        tokens = (token for token in scan(sql) if token.text in retyped)
        casts = (Edit(p.start, p.end, f"({p.text}::{conversion.column.type})") for p in tokens)
        may_fail = resolve(after, apply_edits(sql, casts), pair.context).failure is not None
    else:
        may_fail = bool(type_judge.storing.misfits)
    if not may_fail:
        return UNAFFECTED
    parameters = tuple(sorted(retyped, key=lambda name: int(name[1:])))
    reason = message("recorded_without_values", parameters=parameters, type=conversion.type)
    return Assessment("unknown", reason)


def hidden_arguments(pair: Pair, type_judge: TypeChangeJudge, *, has_stand_ins: bool) -> Assessment:
    """A format, a key, a pattern or a field decides what a function does with the column.

    No value of ours stands for it: `to_char(day, 'x')` is the same for a date and a timestamp.
    """
    conversion, target = type_judge.conversion, type_judge.target
    is_integer = {conversion.column.type_oid, conversion.type_oid} <= _INTEGERS
    if (is_integer and conversion.is_cast) or type_judge.edge_values.only_relabels:
        return UNAFFECTED
    named = identifiers(pair.before.sql)
    if has_stand_ins and target.old in named and (forms := named & WITH_STAND_INS):
        return _lost_argument(min(forms), type_judge)
    was, now = (_steered(side, type_judge, has_stand_ins) for side in (pair.before, pair.after))
    after = {(call.number("location"), name): call for call, _, name in now}
    for call, scope, name in was:
        other = after.get((call.number("location"), name))
        is_other_function = other is None or trees.function_of(other) != trees.function_of(call)
        variables = (node for node in trees.scoped(call, scope) if node[0].tag == "VAR")
        takes_column = any(trees.origins(*variable) & target.columns for variable in variables)
        if is_other_function or (
            takes_column and any(old != new for old, new in type_judge.edge_values.pairs())
        ):
            return _lost_argument(name, type_judge)
    return UNAFFECTED


def _lost_argument(function: str, type_judge: TypeChangeJudge) -> Assessment:
    column, new_type = type_judge.target.old, type_judge.conversion.type
    reason = message("recorded_without_argument", function=function, column=column, type=new_type)
    return Assessment("unknown", reason)


def _steered(
    resolution: Resolution, type_judge: TypeChangeJudge, has_stand_ins: bool
) -> Iterator[tuple[Node, trees.Scope, str]]:
    """The calls with an argument that is lost, and that is no number, time or truth value."""
    types, names = type_judge.target.schema.types, type_judge.evaluator.names[0]

    def is_lost(argument: Node) -> bool:
        kind = types.get(trees.type_of(argument))
        tags = {node.tag for node in walk(argument)}
        return "PARAM" in tags and "VAR" not in tags and not (kind and kind.category in "BDNT")

    for node, scope in trees.scoped(resolution.tree):
        arguments = node.items("args") if node.tag in _CALLS and trees.uncast(node) is node else []
        # `epoch` stands in for the lost field of EXTRACT.
        if len(arguments) > 1 and (
            any(map(is_lost, arguments))
            or (has_stand_ins and resolution.literal(arguments[0]) == "epoch")
        ):
            kind, field = ("operator", "opno") if node.tag == "OPEXPR" else ("function", "funcid")
            name = names.of(kind, node.number(field)).rpartition(".")[2].strip('")')
            if name not in _ANY_VALUE_WILL_DO:
                yield node, scope, name
