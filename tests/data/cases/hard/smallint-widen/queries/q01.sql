SELECT name,x FROM par JOIN kid ON par_id=par.id;
