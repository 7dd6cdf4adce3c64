SELECT id FROM museum.artworks a WHERE (to_jsonb(a) ->> 'insured_value')::numeric > $1;
