SELECT x FROM u, regexp_split_to_table(email,'@') x;
