SELECT up(name) FROM c WHERE id*13=$1;
