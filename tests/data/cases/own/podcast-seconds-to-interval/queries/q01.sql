SELECT title, runtime / 60 AS minutes FROM pod.episodes;
