SELECT (best).mag FROM sky.nights;
