SELECT body#>>'{user,name}' FROM d;
