SELECT id FROM p WHERE '5' < ALL(tags);
