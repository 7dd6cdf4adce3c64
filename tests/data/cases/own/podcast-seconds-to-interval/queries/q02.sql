SELECT title, aired_at + runtime * interval '1 second' AS ends_at FROM pod.episodes;
