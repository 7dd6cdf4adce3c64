SELECT who, pts FROM arcade.board() ORDER BY pts;
