UPDATE p SET price=DEFAULT WHERE sku||'-1'=$1;
