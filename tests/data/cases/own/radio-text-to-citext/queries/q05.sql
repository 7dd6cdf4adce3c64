INSERT INTO radio.listeners (handle, town, requests) VALUES ($1, $2, 1)
ON CONFLICT (handle) DO UPDATE SET requests = listeners.requests + 1;
