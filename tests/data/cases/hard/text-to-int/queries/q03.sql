SELECT id FROM s WHERE qty='7';
