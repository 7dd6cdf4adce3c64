SELECT id FROM ev WHERE at > $1;
