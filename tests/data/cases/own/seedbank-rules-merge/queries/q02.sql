DELETE FROM seeds.requests WHERE packet_id = $1;
