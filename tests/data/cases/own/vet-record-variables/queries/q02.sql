SELECT h.name FROM vet.heavier_than($1) h WHERE h.microchip IS NULL;
