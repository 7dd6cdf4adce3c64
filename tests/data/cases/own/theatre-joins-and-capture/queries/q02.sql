SELECT actor, agency, fee FROM castings NATURAL JOIN agents;
