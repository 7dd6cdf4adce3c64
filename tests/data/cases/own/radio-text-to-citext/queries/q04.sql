SELECT l.id FROM radio.listeners l WHERE NOT EXISTS (SELECT 1 FROM radio.muted m WHERE m.handle = l.handle);
