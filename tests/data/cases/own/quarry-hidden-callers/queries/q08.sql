SELECT stone, quarry.haul(l) FROM quarry.loads l GROUP BY stone;
