-- The result follows from the payload, so that a trial shows when that changes.
CREATE FUNCTION @extschema@.sign(payload json, secret text, algorithm text DEFAULT 'HS256')
  RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT md5($1::text) $$;
CREATE FUNCTION @extschema@.verify(token text, secret text, algorithm text DEFAULT 'HS256')
  RETURNS TABLE (header json, payload json, valid boolean) LANGUAGE sql IMMUTABLE
  AS $$ SELECT '{}'::json, to_json($1), false $$;
CREATE FUNCTION @extschema@.algorithm_sign(signables text, secret text, algorithm text)
  RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT md5($1) $$;
CREATE FUNCTION @extschema@.url_encode(data bytea) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT translate(encode($1, 'base64'), E'+/=\n', '-_') $$;
CREATE FUNCTION @extschema@.url_decode(data text) RETURNS bytea LANGUAGE sql IMMUTABLE
  AS $$ SELECT decode(rpad(translate($1, '-_', '+/'), (length($1) + 3) / 4 * 4, '='), 'base64') $$;
CREATE FUNCTION @extschema@.try_cast_double(inp text) RETURNS float8 LANGUAGE sql IMMUTABLE
  AS $$ SELECT substring($1 FROM '^-?\d+\.?\d*$')::float8 $$;
