UPDATE b SET note='x';
