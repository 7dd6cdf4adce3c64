SELECT dom(email) FROM u;
