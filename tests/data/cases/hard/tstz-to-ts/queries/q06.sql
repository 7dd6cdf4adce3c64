UPDATE ev SET at=DEFAULT WHERE name='z'||$1 OR id*7=$2;
