SELECT id, town FROM radio.listeners WHERE lower(handle) = lower($1);
