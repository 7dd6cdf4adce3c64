SELECT id, replace(handle, 'DJ_', '') AS on_air FROM radio.listeners;
