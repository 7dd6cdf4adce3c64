DELETE FROM seeds.growers WHERE name = $1;
