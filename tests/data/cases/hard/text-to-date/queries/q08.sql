SELECT id FROM b WHERE coalesce(born,'')='';
