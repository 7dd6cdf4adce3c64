SELECT title FROM pod.episodes WHERE runtime > '1800';
