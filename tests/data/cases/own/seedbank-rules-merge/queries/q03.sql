UPDATE seeds.requests SET note = $1;
