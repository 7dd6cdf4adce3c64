GRANT USAGE ON SCHEMA net TO PUBLIC;

-- Requests stay in the queue, where a trial shows when they change.
CREATE TABLE net.http_request_queue (
  id bigserial, method text, url text, headers jsonb, body bytea, timeout_milliseconds int);
CREATE TABLE net._http_response (
  id bigint, status_code int, content_type text, headers jsonb, content text, timed_out boolean,
  error_msg text, created timestamptz NOT NULL DEFAULT now());

CREATE FUNCTION net.http_post(
    url text, body jsonb DEFAULT '{}', params jsonb DEFAULT '{}', headers jsonb DEFAULT '{}',
    timeout_milliseconds int DEFAULT 5000)
  RETURNS bigint LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO net.http_request_queue (url, body)
    VALUES ($1, convert_to(jsonb_build_array($2, $3)::text, 'UTF8')) RETURNING id $$;
CREATE FUNCTION net.http_get(
    url text, params jsonb DEFAULT '{}', headers jsonb DEFAULT '{}',
    timeout_milliseconds int DEFAULT 5000)
  RETURNS bigint LANGUAGE sql AS $$ SELECT net.http_post($1, NULL, $2) $$;
CREATE FUNCTION net.http_delete(
    url text, params jsonb DEFAULT '{}', headers jsonb DEFAULT '{}',
    timeout_milliseconds int DEFAULT 5000, body jsonb DEFAULT NULL)
  RETURNS bigint LANGUAGE sql AS $$ SELECT net.http_post($1, $5, $2) $$;
