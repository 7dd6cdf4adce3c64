UPDATE w SET weight=weight+1 WHERE id=$1;
