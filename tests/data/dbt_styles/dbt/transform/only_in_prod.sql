select id from {{ source('app', 'purchases') }}
{% if target.name == 'prod' %} where total > 0 {% endif %}
