SELECT id, owner FROM vet.roster WHERE id = $1;
