"""Answer a GraphQL query from plain dictionaries, without a schema.

A value may be a function of the field's arguments. A field that a dictionary lacks is null.
"""

from functools import cache

from graphql import FieldNode, FragmentDefinitionNode, FragmentSpreadNode, Undefined, parse
from graphql.utilities import value_from_ast_untyped

_parsed = cache(parse)
INTERFACES = {"Entity"}


def execute(root, query, operation_name, variables):
    definitions = _parsed(query).definitions
    fragments = {d.name.value: d for d in definitions if isinstance(d, FragmentDefinitionNode)}
    operations = [d for d in definitions if not isinstance(d, FragmentDefinitionNode)]
    [operation] = [o for o in operations if operation_name in (None, o.name.value)]

    def fields(selections, type_name):
        for node in selections:
            if isinstance(node, FieldNode):
                yield node
                continue
            fragment = fragments[node.name.value] if isinstance(node, FragmentSpreadNode) else node
            on = fragment.type_condition.name.value
            if type_name in (None, on) or on in INTERFACES:
                yield from fields(fragment.selection_set.selections, type_name)

    def select(value, selections):
        if isinstance(value, list):
            return [select(item, selections) for item in value]
        if value is None or not selections:
            return value
        by_key = {}
        for node in fields(selections, value.get("__typename")):
            by_key.setdefault((node.alias or node.name).value, []).append(node)
        return {key: resolve(value, nodes) for key, nodes in by_key.items()}

    def resolve(parent, nodes):
        value = parent.get(nodes[0].name.value)
        if callable(value):
            given = {
                argument.name.value: value_from_ast_untyped(argument.value, variables)
                for argument in nodes[0].arguments
            }
            value = value(**_defined(given))
        below = [node.selection_set for node in nodes if node.selection_set]
        return select(value, [node for each in below for node in each.selections])

    return select(root, operation.selection_set.selections)


def _defined(value):
    if not isinstance(value, dict):
        return value
    return {name: _defined(part) for name, part in value.items() if part is not Undefined}
