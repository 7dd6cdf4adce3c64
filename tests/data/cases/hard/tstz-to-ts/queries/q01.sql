SELECT id FROM ev WHERE extract(hour from at)=16;
