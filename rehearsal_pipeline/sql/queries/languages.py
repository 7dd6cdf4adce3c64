"""The languages whose source is read for SQL: their syntax trees, and their clients' habits."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath


@dataclass(frozen=True)
class Language:
    name: str
    grammar: str  # as ast-grep calls it
    strings: tuple[str, ...]
    operations: tuple[str, ...]  # of two operands
    calls: tuple[str, ...]
    scopes: tuple[str, ...]  # of variables
    # For each kind of node that sets a variable: the field with its name, and that with its value.
    declarations: tuple[tuple[str, str, str], ...]
    assignments: tuple[tuple[str, str, str], ...]  # to a variable of this scope or an outer one
    comments: tuple[str, ...]
    by_position: re.Pattern[str]  # code that takes a row's columns by their number or order
    orm: re.Pattern[str]  # code that has a library write its SQL


_PYTHON = Language(
    "Python",
    "python",
    strings=("string",),
    operations=("binary_operator", "concatenated_string"),
    calls=("call",),
    scopes=("function_definition", "class_definition", "lambda"),
    declarations=(
        ("assignment", "left", "right"),
        ("for_statement", "left", ""),
        ("for_in_clause", "left", ""),
    ),
    assignments=(("augmented_assignment", "left", "right"),),
    comments=("comment",),
    by_position=re.compile(
        r"""fetch\w+\(\)\[\d | \b(?:r|rec|record|row)\[-?\d | \(\*(?:r|rec|record|row|cur\w*)\b
        | \w,[ ]*\w+\)?[ ](?:=|in)[ ][^\n]*\b(?:fetch\w*|cur|cursor|rows?|execute)\b""",
        re.VERBOSE,
    ),
    orm=re.compile(
        r"(?:import|from) (?:django|(?:flask_)?sqlalchemy|sqlmodel|peewee|tortoise|pony|ormar|gino"
        r"|piccolo|pypika|prisma|supabase|ibis|\w*orm)\b|\.objects\.\w+\(|\bsession\.query\("
    ),
)
_GO = Language(
    "Go",
    "go",
    strings=("raw_string_literal", "interpreted_string_literal"),
    operations=("binary_expression",),
    calls=("call_expression",),
    scopes=("function_declaration", "method_declaration", "func_literal"),
    declarations=(
        ("const_spec", "name", "value"),
        ("var_spec", "name", "value"),
        ("short_var_declaration", "left", "right"),
        ("range_clause", "left", ""),
    ),
    assignments=(("assignment_statement", "left", "right"),),
    comments=("comment",),
    # sqlx, scany and pgx go by name, and refuse a column that the struct lacks just the same.
    by_position=re.compile(r"[Ss]can\w*[(.]|\bRowTo\w+|\.(?:Get|Select)(?:Context)?\((?:ctx, )?&"),
    orm=re.compile(
        r'"[\w./-]*(?:gorm|entgo\.io|uptrace/bun|go-pg/|xorm|sqlboiler|squirrel|goqu|go-jet/'
        r'|upper/db|gobuffalo/pop|gorp|/orm|stephenafamo/bob|sqlbuilder|/dbr|reform)\b[\w./-]*"'
    ),
)
_JAVASCRIPT = Language(
    "JavaScript",
    "javascript",
    strings=("string", "template_string"),
    operations=("binary_expression",),
    calls=("call_expression",),
    scopes=("function_declaration", "function_expression", "arrow_function", "method_definition"),
    declarations=(("variable_declarator", "name", "value"), ("for_in_statement", "left", "")),
    assignments=(
        ("assignment_expression", "left", "right"),
        ("augmented_assignment_expression", "left", "right"),
    ),
    comments=("comment",),
    by_position=re.compile(r"rowMode\W+array|`\s*\.values\(\)"),
    orm=re.compile(
        r"""(?:from |require\()['"][@\w./-]*(?:prisma|sequelize|typeorm|knex|objection|bookshelf"""
        r"|kysely|supabase|waterline|lucid|massive|zapatos|\borm)\b|\b(?:prisma\.\w+\.|knex\()"
    ),
)
_RUST = Language(
    "Rust",
    "rust",
    strings=("string_literal", "raw_string_literal"),
    operations=("binary_expression",),
    calls=("call_expression", "macro_invocation"),
    scopes=("function_item", "closure_expression"),
    declarations=(
        ("let_declaration", "pattern", "value"),
        ("const_item", "name", "value"),
        ("static_item", "name", "value"),
        ("for_expression", "pattern", ""),
    ),
    assignments=(
        ("assignment_expression", "left", "right"),
        ("compound_assignment_expr", "left", "right"),
    ),
    comments=("line_comment", "block_comment"),
    by_position=re.compile(r"get(?:::<[^()]*>)?\(\d|query_as::<_, \(|\bquery(?:_as)?!"),
    orm=re.compile(r"\b(?:diesel|sea_orm|sea_query|rbatis|ormlite|ormx|welds|toasty)::"),
)
_RUBY = Language(
    "Ruby",
    "ruby",
    strings=("string", "heredoc_beginning"),
    operations=("binary", "chained_string"),
    calls=("call",),
    scopes=("method", "singleton_method", "class", "module"),
    declarations=(("assignment", "left", "right"),),
    assignments=(("operator_assignment", "left", "right"),),
    comments=("comment",),
    by_position=re.compile(r"\b(?:select_rows|getvalue|each_row|values|rows)\b|\brow\[\d"),
    orm=re.compile(r"\b(?:ActiveRecord|ApplicationRecord|Rails|Sequel|ROM)\b|\.(?:pluck|where)\("),
)
_JAVA = Language(
    "Java",
    "java",
    strings=("string_literal",),
    operations=("binary_expression",),
    calls=("method_invocation", "object_creation_expression"),
    scopes=("method_declaration", "constructor_declaration", "lambda_expression", "class_body"),
    declarations=(("variable_declarator", "name", "value"), ("enhanced_for_statement", "name", "")),
    assignments=(("assignment_expression", "left", "right"),),
    comments=("line_comment", "block_comment"),
    by_position=re.compile(r"\.get[A-Z]\w*\(\d+[,)]"),
    orm=re.compile(
        r"\bimport [\w. ]*\b(?:persistence|hibernate(?!\.validator)|jooq|querydsl|ebean|ibatis"
        r"|mybatis\w*|springframework\.data)\b|@Entity\b"
    ),
)
_TYPESCRIPT = replace(_JAVASCRIPT, grammar="typescript")
_BY_SUFFIX = {
    ".py": _PYTHON,
    ".go": _GO,
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), _JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), _TYPESCRIPT),
    ".tsx": replace(_JAVASCRIPT, grammar="tsx"),
    ".rs": _RUST,
    **dict.fromkeys((".rb", ".rake"), _RUBY),
    ".java": _JAVA,
}


def language_of(path: PurePath) -> Language | None:
    return _BY_SUFFIX.get(path.suffix.lower())
