SELECT lbl(id) FROM par;
