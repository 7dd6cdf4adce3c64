SELECT apiary.capacity_kg(ROW(9, 'roof', 2024, 12)::apiary.hives);
