SELECT id FROM u WHERE flag=$1;
