SELECT id FROM ev WHERE at::date=$1;
