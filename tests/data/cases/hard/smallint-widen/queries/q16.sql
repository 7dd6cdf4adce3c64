UPDATE par SET (name,n)=(SELECT 'q'||par.id, count(*) FROM kid WHERE par_id=par.id);
