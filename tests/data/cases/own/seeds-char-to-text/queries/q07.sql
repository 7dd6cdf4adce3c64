COPY seed.packets TO STDOUT;
