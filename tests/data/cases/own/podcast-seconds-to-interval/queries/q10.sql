SELECT title, make_interval(secs => runtime) AS shown FROM pod.episodes;
