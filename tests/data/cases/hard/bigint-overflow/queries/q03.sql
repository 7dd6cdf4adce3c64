SELECT sum(bytes)/count(*)>5 FROM f;
