SELECT series, coalesce(sum(runtime), 0) AS total FROM pod.episodes GROUP BY series;
