CREATE SCHEMA supabase_functions;
GRANT USAGE ON SCHEMA supabase_functions TO anon, authenticated, service_role;

-- A webhook sends the whole row. It is kept, so that a trial shows when it changes.
CREATE TABLE supabase_functions.sent_by_webhooks (old_record jsonb, new_record jsonb);
CREATE FUNCTION supabase_functions.http_request() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
  AS $$
  BEGIN
    INSERT INTO supabase_functions.sent_by_webhooks VALUES (to_jsonb(OLD), to_jsonb(NEW));
    RETURN NEW;
  END $$;
