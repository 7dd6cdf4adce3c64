INSERT INTO apiary.hives SELECT * FROM json_populate_recordset(NULL::apiary.hives, $1);
