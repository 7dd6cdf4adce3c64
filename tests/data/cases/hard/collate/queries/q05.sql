SELECT id FROM c WHERE name=$1;
