GRANT USAGE ON SCHEMA aws_commons TO PUBLIC;

CREATE TYPE aws_commons._s3_uri_1 AS (bucket text, file_path text, region text);
CREATE TYPE aws_commons._aws_credentials_1 AS (access_key text, secret_key text, session_token text);
CREATE TYPE aws_commons._lambda_function_arn_1 AS (function_name text, region text);

CREATE FUNCTION aws_commons.create_s3_uri(bucket text, file_path text, region text)
  RETURNS aws_commons._s3_uri_1 LANGUAGE sql AS $$ SELECT $1, $2, $3 $$;
CREATE FUNCTION aws_commons.create_aws_credentials(
    access_key text, secret_key text, session_token text)
  RETURNS aws_commons._aws_credentials_1 LANGUAGE sql AS $$ SELECT $1, $2, $3 $$;
CREATE FUNCTION aws_commons.create_lambda_function_arn(function_name text, region text DEFAULT NULL)
  RETURNS aws_commons._lambda_function_arn_1 LANGUAGE sql AS $$ SELECT $1, $2 $$;
