{% snapshot history %}
{{ config(unique_key='id', strategy='check', check_cols='all') }}
select id, total from {{ source('app', 'purchases') }}
{% endsnapshot %}
