select max(total) as largest from {{ var('raw_table') }}
