-- Model-written. One statement a line. Each names parcel.weight, and none uses parcel.note.
-- Reports
SELECT date_trunc('day', sent_at), sum(weight) FROM parcel GROUP BY date_trunc('day', sent_at);
SELECT date_trunc('month', sent_at) AS m, sum(weight) FROM parcel GROUP BY 1 ORDER BY date_trunc('month', sent_at) DESC;
SELECT date_trunc('week', p.sent_at), max(weight) FROM parcel p GROUP BY date_trunc('week', sent_at) HAVING date_trunc('week', sent_at) > '2026-01-01';
SELECT date_trunc('day', sent_at) d, sum(sum(weight)) OVER (ORDER BY date_trunc('day', sent_at)) FROM parcel GROUP BY d;
SELECT extract(year FROM sent_at), extract(month FROM sent_at), avg(weight) FROM parcel GROUP BY 1, 2 ORDER BY 1, 2;
SELECT extract(dow FROM sent_at)::int, min(weight) FROM parcel GROUP BY extract(dow FROM sent_at);
SELECT extract(year FROM due)::text || '-x', weight FROM parcel;
SELECT s.extract, s.weight FROM (SELECT extract(hour FROM sent_at) AS extract, weight FROM parcel) s;
SELECT round(extract(epoch FROM now() - sent_at)::numeric / 3600, 2), weight FROM parcel;
SELECT to_char(sent_at, 'YYYY-MM'), count(weight) FROM parcel GROUP BY to_char(sent_at, 'YYYY-MM') ORDER BY to_char(sent_at, 'YYYY-MM');
SELECT sum(CASE WHEN paid THEN 1 ELSE 0 END), sum(CASE WHEN weight > 5 THEN 1 ELSE 0 END) FROM parcel;
SELECT 100.0 * sum(CASE WHEN weight > 5 THEN 1 ELSE 0 END) / nullif(count(*), 0) FROM parcel;
SELECT avg(CASE state WHEN 'new' THEN 1.5 WHEN 'sent' THEN 2 END), max(weight) FROM parcel;
SELECT CASE WHEN weight > 5 THEN true ELSE NULL END, count(*) FROM parcel GROUP BY CASE WHEN weight > 5 THEN true ELSE NULL END;
SELECT coalesce(paid, false), sum(weight) FROM parcel GROUP BY coalesce(paid, false);
SELECT weight / 10 * 10, count(*) FROM parcel GROUP BY (weight / 10 * 10);
SELECT weight / 10, code, count(*) FROM parcel GROUP BY ROLLUP (weight / 10, code);
SELECT weight % 2, left(code, 1), grouping(weight % 2), count(*) FROM parcel GROUP BY GROUPING SETS ((weight % 2), (weight % 2, left(code, 1)), ());
SELECT DISTINCT ON (date_trunc('day', sent_at)) weight FROM parcel ORDER BY date_trunc('day', sent_at), id DESC;
SELECT DISTINCT ON (customer_id, weight > 3) id FROM parcel ORDER BY customer_id DESC NULLS LAST, weight > 3, id;
SELECT DISTINCT coalesce(weight, 0) FROM parcel ORDER BY coalesce(weight, 0);
SELECT string_agg(DISTINCT code || '!', ', ' ORDER BY code || '!'), sum(weight) FROM parcel;
SELECT count(*) FILTER (WHERE weight > 1), count(1), sum(1) FROM parcel;
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY weight) FROM parcel;
SELECT percentile_disc(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY weight) FROM parcel;
SELECT width_bucket(weight, 0, 100, 10), count(*) FROM parcel GROUP BY 1;
SELECT 'all' AS kind, 0 AS n, sum(weight) FROM parcel UNION ALL SELECT 'paid', 1, sum(weight) FROM parcel WHERE paid UNION ALL SELECT code, id, 2 FROM parcel;
SELECT d::date, sum(weight) FROM generate_series(date '2026-01-01', date '2026-01-09', interval '1 day') d LEFT JOIN parcel ON due = d::date GROUP BY 1;
SELECT n, count(weight) FROM generate_series(1, 10) n LEFT JOIN parcel ON id = n GROUP BY n;
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 5) SELECT n, weight FROM t JOIN parcel ON id = n;
WITH limits AS (SELECT 5 AS low, 9.5 AS high, true AS flag) SELECT id FROM parcel, limits WHERE weight BETWEEN low AND high AND paid = flag;
SELECT id FROM parcel ORDER BY CASE WHEN paid THEN 0 ELSE 1 END, weight LIMIT 10 OFFSET 20;
SELECT weight FROM parcel ORDER BY 1 FETCH FIRST 5 ROWS ONLY;
SELECT weight FROM parcel LIMIT ALL;
SELECT weight FROM parcel TABLESAMPLE SYSTEM (10) REPEATABLE (1);
SELECT to_timestamp(floor(extract(epoch FROM sent_at) / 300) * 300), avg(weight) FROM parcel GROUP BY floor(extract(epoch FROM sent_at) / 300) ORDER BY 1;
SELECT (date_trunc('day', sent_at))::date, sum(weight) FROM parcel GROUP BY CAST(date_trunc('day', sent_at) AS date);
-- Windows
SELECT lag(weight, 1, 0) OVER (ORDER BY id), ntile(4) OVER (ORDER BY weight) FROM parcel;
SELECT avg(weight) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) FROM parcel;
SELECT sum(weight) OVER (ORDER BY sent_at RANGE BETWEEN interval '7 days' PRECEDING AND CURRENT ROW) FROM parcel;
SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY weight / 10 ORDER BY id) AS n FROM parcel) s WHERE n = 1;
-- Times and typed literals
SELECT weight FROM parcel WHERE sent_at > now() - interval '1 day' ORDER BY 1;
SELECT weight FROM parcel WHERE sent_at > now() - interval '3' hour AND price > 1::numeric(10, 2);
SELECT weight FROM parcel WHERE sent_at > now() - 7 * interval '1 day';
SELECT weight FROM parcel WHERE sent_at > now() - interval '1:2' minute to second(2);
SELECT weight FROM parcel WHERE due > current_date - 30 AND due < current_date + 1;
SELECT weight FROM parcel WHERE sent_at > current_date - 30;
SELECT weight, due + 7 FROM parcel WHERE sent_at > timestamp(0) with time zone '2026-01-01';
SELECT weight, sent_at AT TIME ZONE 'UTC' FROM parcel WHERE sent_at > timestamp '2026-01-01' AT TIME ZONE 'UTC';
SELECT weight FROM parcel WHERE sent_at > now() - make_interval(days => 3) AND sent_at < now() - (3 || ' days')::interval;
SELECT weight * double precision '1.5', character varying 'x', pg_catalog.int8 '5', numeric(4, 1) '1.5' FROM parcel;
SELECT weight FROM parcel WHERE state = mood 'new' OR state = public.mood 'lost';
SELECT weight FROM parcel WHERE (sent_at, interval '1 day') OVERLAPS (date '2026-01-01', date '2026-02-01');
SELECT weight FROM parcel WHERE daterange('2026-01-01', '2026-02-01') @> due AND int4range(1, 5) @> weight;
SELECT weight, current_timestamp(0), age(timestamp '2026-01-01') FROM parcel;
-- Arithmetic and strings
SELECT 60 * 60 * weight, weight * (1 + 0.2), -1 * weight, 2 ^ 3 FROM parcel;
SELECT weight FROM parcel WHERE price > 10 * 1024 * 1024 AND 1 = 1 AND weight & (1 << 2) <> 0;
SELECT greatest(1, 2) + weight, abs(-3), round(2.5), mod(7, 2), least(weight, 5) FROM parcel;
SELECT concat('a', weight, NULL), concat_ws('-', 1, code), format('%s: %s', 'w', weight) FROM parcel;
SELECT substring(code FROM 1 FOR 3), trim(BOTH 'x' FROM code), position('a' IN code), overlay(code PLACING 'x' FROM 2), weight FROM parcel;
SELECT weight FROM parcel WHERE code LIKE '%' || 'a' || '%' ESCAPE '!' OR code SIMILAR TO 'a%' OR code ~* 'b';
SELECT weight FROM parcel WHERE to_tsvector('english', code) @@ plainto_tsquery('english', 'box');
SELECT weight FROM parcel WHERE (NULL IS NULL OR id = 3) AND ('x' IS NOT NULL) AND true;
SELECT weight, num_nonnulls(1, code), pg_typeof(1), ROW(1, 'a') FROM parcel WHERE (id, weight) > (1, 2);
SELECT first_of(1, 2) + weight, shown(5), first_of(weight, 3) FROM parcel;
SELECT weight FROM parcel WHERE CASE WHEN id = 1 THEN true ELSE false END;
SELECT weight FROM parcel WHERE CASE 2 WHEN 1 THEN paid ELSE id = coalesce(NULL, 4) END;
SELECT weight, normalize(code, NFC), code IS NFKC NORMALIZED FROM parcel;
-- JSON and arrays
SELECT json_build_object('w', weight, 'n', 1, 'o', json_build_object('a', true)) FROM parcel;
SELECT jsonb_agg(jsonb_build_array(1, weight)), jsonb_object_agg('k', weight), to_jsonb(5) FROM parcel;
SELECT data -> 'a' ->> 0, data #>> '{a,b}', data - 'x', weight FROM parcel WHERE data @> '{"a": 1}' AND data ? 'a';
SELECT data ->> 'a', data ->> 'b', sum(weight) FROM parcel GROUP BY data ->> 'a', data ->> 'b';
SELECT weight FROM parcel WHERE data ?| ARRAY['a', 'b'] AND (data ->> 'n')::int > 3 AND jsonb_path_exists(data, '$.a');
SELECT weight, e.value FROM parcel, jsonb_array_elements(coalesce(data -> 'l', '[]')) e;
SELECT weight FROM parcel WHERE id = ANY (ARRAY[1, 2]) AND weight <> ALL (ARRAY[3, 4, 5]) AND price = ANY (ARRAY[1.5]);
SELECT weight FROM parcel WHERE id = ANY ('{1,2}') AND tags && ARRAY['a'] AND 'a' = ANY (tags) AND tags[1] = 'b';
SELECT weight, array_length(tags, 1), tags[1:2], array_position(ARRAY[3, 1, 2], id), cardinality(ARRAY[1]) FROM parcel;
SELECT weight FROM parcel JOIN unnest(ARRAY[1, 2], ARRAY['a', 'b']) WITH ORDINALITY u(n, c, place) ON n = id AND c = code;
SELECT weight FROM parcel WHERE id IN (SELECT unnest(ARRAY[1, 2]));
SELECT weight FROM parcel JOIN (VALUES (1, 2.5, true), (2, 3.5, false)) v(n, p, f) ON n = id AND p < price AND f = paid;
SELECT weight FROM parcel WHERE (id, code) IN ((1, 'a'), (2, 'b')) OR id IN (VALUES (1), (2));
-- Writes
INSERT INTO parcel (weight, code, state, tags, data) VALUES (1, 'a', 'new', ARRAY['x'], '{}'), (2, NULL, 'new', ARRAY['y'], '{}') RETURNING id;
INSERT INTO parcel (weight, price, due, sent_at) VALUES (2 * 3, 1.5 + 1, current_date + 7, now() + interval '1 day');
INSERT INTO parcel (weight, paid, state) SELECT 1, true, 'new' WHERE NOT EXISTS (SELECT 1 FROM parcel WHERE weight = 9);
INSERT INTO parcel (weight, price) SELECT 1, 2.5 UNION ALL SELECT 3, 4.5;
INSERT INTO parcel (id, weight) VALUES (70, 1) ON CONFLICT (id) DO UPDATE SET weight = parcel.weight + 1, data = jsonb_build_object('n', 1);
INSERT INTO parcel (code, weight, paid) VALUES ('z', 1, true) ON CONFLICT (code) WHERE paid DO NOTHING;
INSERT INTO parcel (due, weight) VALUES ('2026-01-01', 1) ON CONFLICT (due) WHERE state = 'lost' DO UPDATE SET weight = excluded.weight;
INSERT INTO parcel (weight, code) SELECT n, 'c' || n FROM generate_series(1, 3) n;
UPDATE parcel SET weight = CASE id WHEN 1 THEN 10 WHEN 2 THEN 20 END, paid = CASE id WHEN 1 THEN true ELSE false END WHERE id IN (1, 2);
UPDATE parcel SET weight = v.w, price = v.p FROM (VALUES (1, 5, 1.5), (2, 6, 2.5)) v(id, w, p) WHERE parcel.id = v.id;
UPDATE parcel SET data = jsonb_set(data, '{a}', to_jsonb(5), true), tags = array_append(tags, 'x') WHERE weight = 1;
UPDATE parcel SET (weight, price) = (SELECT 1, 2.5) WHERE id = 1;
UPDATE parcel SET weight = coalesce(NULL, 3), code = nullif('a', '') WHERE id = (SELECT id FROM parcel ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
WITH gone AS (DELETE FROM parcel WHERE weight < -5 AND due < current_date - 90 RETURNING 1 AS one) SELECT sum(one) FROM gone;
-- As Django writes them
SELECT 1 AS "a" FROM "parcel" WHERE "parcel"."weight" = 3 LIMIT 1;
SELECT DATE_TRUNC('month', "parcel"."sent_at" AT TIME ZONE 'UTC') AS "m", SUM("parcel"."weight") AS "w" FROM "parcel" GROUP BY DATE_TRUNC('month', "parcel"."sent_at" AT TIME ZONE 'UTC') ORDER BY 1 ASC;
SELECT "parcel"."weight" FROM "parcel" WHERE EXTRACT(YEAR FROM "parcel"."sent_at" AT TIME ZONE 'UTC') = 2026 AND UPPER("parcel"."code"::text) LIKE UPPER('%a%') ORDER BY 1 LIMIT 21;
UPDATE "parcel" SET "weight" = (CASE WHEN ("parcel"."id" = 1) THEN 5 WHEN ("parcel"."id" = 2) THEN 6 ELSE NULL END)::integer WHERE "parcel"."id" IN (1, 2);
INSERT INTO "parcel" ("weight", "code") SELECT * FROM UNNEST(('{1,2}')::integer[], ('{a,b}')::varchar[]) RETURNING "parcel"."id";
SELECT "customer"."id", EXISTS(SELECT 1 AS "a" FROM "parcel" U0 WHERE U0."customer_id" = ("customer"."id") AND U0."weight" > 2 LIMIT 1) AS "has" FROM "customer";
-- As Rails, SQLAlchemy, Prisma and JDBC write them. The parameters are sent with these types.
SELECT COUNT(*) FROM (SELECT 1 AS one FROM "parcel" WHERE "parcel"."weight" = 1 AND (1=0) LIMIT 5 OFFSET 0) subquery_for_count;
SELECT coalesce(sum(parcel.weight), 0) AS coalesce_1 FROM parcel WHERE parcel.sent_at >= '2026-01-01'::TIMESTAMP WITH TIME ZONE AND parcel.id IN (SELECT CAST(NULL AS INTEGER) WHERE 1!=1);
INSERT INTO parcel (weight, code) SELECT p0::INTEGER, p1::VARCHAR FROM (VALUES (1, 'a', 0), (2, 'b', 1)) AS imp_sen(p0, p1, sen_counter) ORDER BY sen_counter RETURNING parcel.id;
SELECT "t1"."id", COALESCE(JSONB_AGG(JSONB_BUILD_OBJECT('id', "t2"."id", 'weight', "t2"."weight")), '[]') FROM "public"."customer" AS "t1" LEFT JOIN "public"."parcel" AS "t2" ON true WHERE 1=1 AND "t2"."state" = CAST('new'::text AS "public"."mood") GROUP BY "t1"."id";
SELECT weight FROM parcel WHERE ($1 IS NULL OR id = $1) AND ($2 IS NULL OR due > $2); -- int, date
SELECT weight FROM parcel WHERE ($1 IS NULL OR state = $1); -- mood
SELECT weight FROM parcel JOIN customer c ON c.id = customer_id WHERE $1 IS NULL OR token = $1; -- uuid
SELECT weight FROM parcel WHERE sent_at > now() - $1; -- interval
SELECT weight FROM parcel WHERE sent_at BETWEEN $1 - $2 AND $1; -- timestamptz, interval
SELECT weight, date_trunc('day', $1) FROM parcel WHERE cardinality($2) = 0 OR id = ANY ($2); -- timestamptz, int[]
INSERT INTO parcel (weight, code) SELECT * FROM unnest($1, $2); -- int[], text[]
UPDATE parcel SET weight = v.w, state = v.s, due = v.d FROM (VALUES ($1, $2, $3, $4)) v(id, w, s, d) WHERE v.id = parcel.id; -- int, int, mood, date
