SELECT name FROM cinema.feeds;
