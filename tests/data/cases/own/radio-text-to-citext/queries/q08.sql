INSERT INTO radio.listeners (handle, town) VALUES ('zed', 'Hull');
