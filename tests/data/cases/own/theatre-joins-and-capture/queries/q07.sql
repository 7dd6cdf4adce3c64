SELECT sum(fee) FROM (SELECT * FROM castings WHERE fee > 800 UNION ALL SELECT * FROM castings WHERE play = 'Medea') billed;
