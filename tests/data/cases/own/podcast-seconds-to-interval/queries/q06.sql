SELECT e.title, sum(a.runtime) / 60.0 AS advert_minutes FROM pod.episodes e JOIN pod.adverts a ON a.episode_id = e.id GROUP BY e.title;
