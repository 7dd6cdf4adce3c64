SELECT actor FROM (TABLE understudies EXCEPT TABLE castings) waiting;
