DELETE FROM kennel.cats WHERE tag = 'C-1';
