SELECT count(*) FROM (SELECT * FROM castings WHERE fee > 800 UNION SELECT * FROM castings WHERE play = 'Medea') billed;
