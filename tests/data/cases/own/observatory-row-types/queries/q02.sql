SELECT (taken).mag, (best).name FROM sky.nights;
