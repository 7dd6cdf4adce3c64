SELECT actor, director FROM castings NATURAL JOIN productions;
