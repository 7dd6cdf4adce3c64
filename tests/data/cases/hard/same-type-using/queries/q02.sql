INSERT INTO p(id,sku) SELECT id+10,sku FROM p WHERE sku||'-1'=$1;
