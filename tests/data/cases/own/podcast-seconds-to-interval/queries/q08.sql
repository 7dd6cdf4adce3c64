SELECT id, sum(runtime) OVER (PARTITION BY series ORDER BY aired_at) AS so_far FROM pod.episodes;
