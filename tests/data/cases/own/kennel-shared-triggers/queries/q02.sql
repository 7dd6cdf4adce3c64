DELETE FROM kennel.dogs WHERE id = $1;
