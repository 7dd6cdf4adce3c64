{% if target.name == 'prod' %}select * from {{ source('app', 'purchases') }}{% else %}select 1 as id{% endif %}
