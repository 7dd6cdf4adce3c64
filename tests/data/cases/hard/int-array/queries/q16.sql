SELECT id FROM p WHERE tags='{}';
