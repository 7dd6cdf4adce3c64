SELECT l::int AS n FROM quarry.loads l;
