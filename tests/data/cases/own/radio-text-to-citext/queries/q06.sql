SELECT id FROM radio.listeners WHERE handle LIKE 'DJ%';
