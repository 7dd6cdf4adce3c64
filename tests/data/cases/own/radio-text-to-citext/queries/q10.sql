SELECT town, string_agg(handle, ', ' ORDER BY id) AS shout_outs FROM radio.listeners GROUP BY town;
