SELECT stage, sum(kilos) AS kilos FROM wash.loads GROUP BY stage;
