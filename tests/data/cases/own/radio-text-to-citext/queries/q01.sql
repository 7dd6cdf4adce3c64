SELECT id, town FROM radio.listeners WHERE handle = $1 LIMIT 1;
