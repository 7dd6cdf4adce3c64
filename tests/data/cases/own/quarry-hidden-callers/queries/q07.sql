SELECT id FROM quarry.loads l WHERE l >>> 20;
