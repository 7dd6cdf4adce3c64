SELECT lab.has_column('lab.buffers', 'ph');
