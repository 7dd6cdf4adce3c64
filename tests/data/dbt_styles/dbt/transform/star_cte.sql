with source as (

    select * from {{ source('app', 'purchases') }}

),

renamed as (
    select id, total as amount from source
)

select * from renamed
