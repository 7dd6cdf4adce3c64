SELECT name, species FROM vet.heavier_than($1) ORDER BY name;
