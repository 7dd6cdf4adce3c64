UPDATE inv SET note='z';
