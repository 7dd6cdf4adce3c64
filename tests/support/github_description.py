"""GitHub's published REST description, as githubkit's generated client and models carry it."""

import ast
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

from githubkit_schemas.v2026_03_10 import models
from pydantic import BaseModel

VERSION = "2026-03-10"
_REST = Path(models.__file__).parent.parent / "rest"


@dataclass
class Operation:
    method: str
    pattern: str
    query: dict  # each parameter's values, where the description lists them
    body: str | None
    response: str

    def check(self, query, body):
        for name, value in query.items():
            assert value in (self.query[name] or [value]), (name, value)
        if self.body:
            _declared(getattr(models, self.body).model_validate(body), body)

    def answer(self, given):
        """`given`, with every other field that the description requires."""
        if isinstance(given, list):
            return [self.answer(item) for item in given]
        model = getattr(models, self.response)
        full = _example(model, given)
        _declared(model.model_validate(full), given)
        return full


@cache
def _functions(group):
    tree = ast.parse((_REST / f"{group}.py").read_text())
    [client] = (node for node in tree.body if isinstance(node, ast.ClassDef))
    return {f.name: f for f in client.body if isinstance(f, ast.FunctionDef)}


@cache
def operation(name):
    group, _, function = name.partition(".")
    found = _functions(group)[function]
    text = "\n".join(map(ast.unparse, found.body[1:]))
    url = re.search(r"url = f?'(.*)'", text)[1].replace("{ref}", "(.+)")
    parameters = re.findall(r"'(\w+)': ", "".join(re.findall(r"^params = .*", text, re.M)))
    types = {argument.arg: ast.unparse(argument.annotation) for argument in found.args.kwonlyargs}
    body = re.search(r"type_validate_python\((?:Union\[)?(\w+)", text)
    return Operation(
        method=re.search(r"request\('(\w+)'", text)[1],
        pattern=re.sub(r"\{\w+\}", "([^/]+)", url),
        query={name: re.findall(r"'(\w+)'", types[name]) for name in parameters},
        body=body and body[1],
        response=re.search(r"response_model=(?:list\[)?(\w+)", text)[1],
    )


def _fields(model):
    return {field.alias or name: (name, field) for name, field in model.model_fields.items()}


def _declared(parsed, given):
    """The models ignore a field that the description does not have."""
    if isinstance(given, list):
        for pair in zip(parsed, given, strict=True):
            _declared(*pair)
    elif isinstance(given, dict):
        for key, value in given.items():
            _declared(getattr(parsed, _fields(type(parsed))[key][0]), value)


def _example(kind, given=...):
    origin, arguments = get_origin(kind), get_args(kind)
    if given is not ... and not isinstance(given, dict | list):
        return given
    if origin is Annotated:
        return _example(arguments[0], given)
    if origin is Union:
        if given is ... and type(None) in arguments:
            return None
        return _example(next(a for a in arguments if "UNSET" not in repr(a)), given)
    if origin is Literal:
        return arguments[0]
    if origin is list:
        return [] if given is ... else [_example(arguments[0], item) for item in given]
    if issubclass(kind, BaseModel):
        given = {} if given is ... else given
        return given | {
            key: _example(field.annotation, given.get(key, ...))
            for key, (_, field) in _fields(kind).items()
            if key in given or field.is_required()
        }
    return {str: "x", int: 1, float: 1.0, bool: False, datetime: "2026-01-01T00:00:00Z"}[kind]
