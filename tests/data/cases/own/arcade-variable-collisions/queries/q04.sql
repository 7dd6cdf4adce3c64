SELECT arcade.sql_arg(score => 3);
