INSERT INTO par(name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET n=par.n+1;
