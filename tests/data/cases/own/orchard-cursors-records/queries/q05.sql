SELECT orchard.cursor_total($1);
