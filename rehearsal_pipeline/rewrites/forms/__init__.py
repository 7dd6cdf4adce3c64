"""One file for each kind of statement that has a safe form. The first that fits is taken."""

from rehearsal_pipeline.rewrites.forms.attach import attach_partition
from rehearsal_pipeline.rewrites.forms.base import Form
from rehearsal_pipeline.rewrites.forms.block import constraints_in_block, indexes_in_block
from rehearsal_pipeline.rewrites.forms.constraint import add_constraint, validate_constraint
from rehearsal_pipeline.rewrites.forms.index import create_index
from rehearsal_pipeline.rewrites.forms.key import add_key
from rehearsal_pipeline.rewrites.forms.new_column import add_column
from rehearsal_pipeline.rewrites.forms.not_null import set_not_null
from rehearsal_pipeline.rewrites.forms.reindex import reindex
from rehearsal_pipeline.rewrites.forms.several_actions import one_by_one

FORMS: tuple[Form, ...] = (
    one_by_one,
    create_index,
    reindex,
    add_key,
    add_constraint,
    validate_constraint,
    set_not_null,
    add_column,
    attach_partition,
    constraints_in_block,
    indexes_in_block,
)
