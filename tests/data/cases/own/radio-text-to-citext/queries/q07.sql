SELECT id FROM radio.listeners WHERE handle ILIKE '%owl%';
