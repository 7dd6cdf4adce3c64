INSERT INTO vet.pets (owner_id, name, species) VALUES (2, rpad('Nibbles', 20), 'hamster');
