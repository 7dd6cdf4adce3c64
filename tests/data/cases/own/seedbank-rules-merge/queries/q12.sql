COPY seeds.packets TO STDOUT (FORMAT csv);
