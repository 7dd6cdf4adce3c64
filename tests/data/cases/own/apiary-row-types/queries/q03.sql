SELECT c.id, c.frames FROM apiary.by_site s, unnest(s.colonies) c WHERE s.site = $1;
