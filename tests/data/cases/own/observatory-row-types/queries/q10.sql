INSERT INTO sky.stars SELECT r.* FROM sky.drafts d, jsonb_populate_record(NULL::sky.stars, to_jsonb(d)) r;
