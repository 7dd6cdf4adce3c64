CREATE DOMAIN @extschema@.http_method AS text;
CREATE DOMAIN @extschema@.content_type AS text;
CREATE TYPE @extschema@.http_header AS (field varchar, value varchar);
CREATE TYPE @extschema@.http_request AS (
  method @extschema@.http_method, uri varchar, headers @extschema@.http_header[],
  content_type varchar, content varchar);
CREATE TYPE @extschema@.http_response AS (
  status int, content_type varchar, headers @extschema@.http_header[], content varchar);

-- Nothing is sent. The request is kept, so that a trial shows when it changes.
CREATE TABLE @extschema@.sent_by_http (uri text, content text);
CREATE FUNCTION @extschema@.http_post(uri varchar, content varchar, content_type varchar)
  RETURNS @extschema@.http_response LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO @extschema@.sent_by_http VALUES ($1, $2)
    RETURNING 200, $3, NULL::@extschema@.http_header[], '{}'::varchar $$;
CREATE FUNCTION @extschema@.http(request @extschema@.http_request)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1.uri, $1.content, $1.content_type) $$;
CREATE FUNCTION @extschema@.http_get(uri varchar)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, NULL, NULL) $$;
CREATE FUNCTION @extschema@.http_get(uri varchar, data jsonb)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, $2::text, NULL) $$;
CREATE FUNCTION @extschema@.http_post(uri varchar, data jsonb)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, $2::text, NULL) $$;
CREATE FUNCTION @extschema@.http_put(uri varchar, content varchar, content_type varchar)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, $2, $3) $$;
CREATE FUNCTION @extschema@.http_patch(uri varchar, content varchar, content_type varchar)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, $2, $3) $$;
CREATE FUNCTION @extschema@.http_delete(uri varchar, content varchar, content_type varchar)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, $2, $3) $$;
CREATE FUNCTION @extschema@.http_delete(uri varchar)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, NULL, NULL) $$;
CREATE FUNCTION @extschema@.http_head(uri varchar)
  RETURNS @extschema@.http_response LANGUAGE sql
  AS $$ SELECT @extschema@.http_post($1, NULL, NULL) $$;

CREATE FUNCTION @extschema@.http_header(field varchar, value varchar)
  RETURNS @extschema@.http_header LANGUAGE sql AS $$ SELECT $1, $2 $$;
CREATE FUNCTION @extschema@.http_set_curlopt(curlopt varchar, value varchar) RETURNS boolean
  LANGUAGE sql AS $$ SELECT true $$;
CREATE FUNCTION @extschema@.http_reset_curlopt() RETURNS boolean LANGUAGE sql AS $$ SELECT true $$;
CREATE FUNCTION @extschema@.http_list_curlopt() RETURNS TABLE (curlopt text, value text)
  LANGUAGE sql AS $$ SELECT '', '' WHERE false $$;
CREATE FUNCTION @extschema@.urlencode(string varchar) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT $1::text $$;
CREATE FUNCTION @extschema@.urlencode(string bytea) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT $1::text $$;
CREATE FUNCTION @extschema@.urlencode(data jsonb) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT $1::text $$;
CREATE FUNCTION @extschema@.text_to_bytea(data text) RETURNS bytea LANGUAGE sql IMMUTABLE
  AS $$ SELECT convert_to($1, 'UTF8') $$;
CREATE FUNCTION @extschema@.bytea_to_text(data bytea) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT convert_from($1, 'UTF8') $$;
