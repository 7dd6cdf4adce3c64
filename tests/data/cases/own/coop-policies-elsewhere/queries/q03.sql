SELECT votes FROM coop.tally WHERE motion = $1;
