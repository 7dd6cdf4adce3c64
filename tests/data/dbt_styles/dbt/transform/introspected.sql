select {{ all_of(source('app', 'purchases')) }} from {{ source('app', 'purchases') }}
