SELECT to_jsonb(a) - 'insured_value' AS public_record FROM museum.artworks a ORDER BY id;
