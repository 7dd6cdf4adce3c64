COPY seeds.packets TO STDOUT (FORMAT csv, FORCE_QUOTE (lot));
