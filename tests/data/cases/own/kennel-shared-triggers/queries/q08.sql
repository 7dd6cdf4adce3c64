TRUNCATE kennel.dogs;
