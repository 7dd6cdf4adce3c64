UPDATE w SET unit=$1 WHERE id=$2;
