select orders.id, {{ cents('total') }} as cents from {{ source('app', 'purchases') }}
