SELECT id, title FROM pod.episodes WHERE runtime IS NULL;
