SELECT id, customer || ': ' || stage AS line FROM wash.loads;
