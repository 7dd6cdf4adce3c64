SELECT col_description('lab.samples'::regclass, 3);
