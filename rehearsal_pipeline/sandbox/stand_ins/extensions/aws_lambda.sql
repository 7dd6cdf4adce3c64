GRANT USAGE ON SCHEMA aws_lambda TO PUBLIC;

-- The payload is kept, so that a trial shows when it changes.
CREATE TABLE aws_lambda.sent_to_functions (payload jsonb);

CREATE FUNCTION aws_lambda.invoke(
    function_name text, payload json, region text DEFAULT NULL,
    invocation_type text DEFAULT 'RequestResponse', log_type text DEFAULT 'None',
    context json DEFAULT NULL, qualifier varchar DEFAULT NULL,
    OUT status_code int, OUT payload json, OUT executed_version text, OUT log_result text)
  LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO aws_lambda.sent_to_functions VALUES ($2::jsonb) RETURNING 200, $2, '', '' $$;

CREATE FUNCTION aws_lambda.invoke(
    function_name text, payload jsonb, region text DEFAULT NULL,
    invocation_type text DEFAULT 'RequestResponse', log_type text DEFAULT 'None',
    context jsonb DEFAULT NULL, qualifier varchar DEFAULT NULL,
    OUT status_code int, OUT payload jsonb, OUT executed_version text, OUT log_result text)
  LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO aws_lambda.sent_to_functions VALUES ($2::jsonb) RETURNING 200, $2, '', '' $$;

CREATE FUNCTION aws_lambda.invoke(
    function_name aws_commons._lambda_function_arn_1, payload json,
    invocation_type text DEFAULT 'RequestResponse', log_type text DEFAULT 'None',
    context json DEFAULT NULL, qualifier varchar DEFAULT NULL,
    OUT status_code int, OUT payload json, OUT executed_version text, OUT log_result text)
  LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO aws_lambda.sent_to_functions VALUES ($2::jsonb) RETURNING 200, $2, '', '' $$;

CREATE FUNCTION aws_lambda.invoke(
    function_name aws_commons._lambda_function_arn_1, payload jsonb,
    invocation_type text DEFAULT 'RequestResponse', log_type text DEFAULT 'None',
    context jsonb DEFAULT NULL, qualifier varchar DEFAULT NULL,
    OUT status_code int, OUT payload jsonb, OUT executed_version text, OUT log_result text)
  LANGUAGE sql SECURITY DEFINER AS $$
    INSERT INTO aws_lambda.sent_to_functions VALUES ($2::jsonb) RETURNING 200, $2, '', '' $$;
