DO $$
BEGIN
  EXECUTE 'UPDATE cellar.barrels ' || 'SET cooper = upper(cooper)';
END $$;
