SELECT period FROM sky.variables WHERE mag > 1;
