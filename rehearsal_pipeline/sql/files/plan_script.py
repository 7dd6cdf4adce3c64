"""The plainest pieces of the scripts that Rehearsal writes."""

from rehearsal_pipeline.sql.names import comment, dollar_quote


def comments(*sentences: str) -> str:
    """A line for each."""
    return "".join(f"{comment(sentence)}\n" for sentence in sentences)


def block(body: str, declare: str = "") -> str:
    """A DO statement that runs this PL/pgSQL."""
    declarations = f"#variable_conflict use_column\nDECLARE\n{declare}\n" if declare else ""
    return "DO " + dollar_quote(f"\n{declarations}BEGIN\n{body}\nEND\n")
