DO $$ DECLARE j record; BEGIN FOR j IN SELECT * FROM laundry.jobs LOOP ASSERT j.state IS NOT NULL; END LOOP; END $$;
