SELECT * FROM sky.nights;
