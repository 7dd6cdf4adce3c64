INSERT INTO cinema.inbox VALUES ('Now showing: ');
