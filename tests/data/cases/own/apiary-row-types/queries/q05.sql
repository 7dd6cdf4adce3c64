SELECT r.site, r.frames FROM jsonb_populate_record(NULL::apiary.hives, '{"id": 7, "site": "roof", "queen_year": 2024, "frames": 9}') r;
