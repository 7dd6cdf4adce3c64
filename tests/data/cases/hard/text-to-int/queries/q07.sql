SELECT id, note||qty FROM s;
