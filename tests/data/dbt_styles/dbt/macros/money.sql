{% macro cents(column) %}({{ column }} * 100)::int{% endmacro %}

{% macro all_of(relation) %}
  {%- for column in adapter.get_columns_in_relation(relation) %}{{ column.name }}{{ ", " if not loop.last }}{% endfor -%}
{% endmacro %}

{% macro worth() %}{% if var('priced', false) %}total{% else %}0{% endif %}{% endmacro %}
