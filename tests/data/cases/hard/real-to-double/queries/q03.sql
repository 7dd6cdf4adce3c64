SELECT id FROM m WHERE v>lim;
