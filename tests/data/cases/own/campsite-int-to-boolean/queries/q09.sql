SELECT * FROM pitches WHERE field = $1;
