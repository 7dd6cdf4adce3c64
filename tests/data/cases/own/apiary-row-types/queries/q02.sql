SELECT (colonies[1]).queen_year FROM apiary.by_site WHERE site = $1;
