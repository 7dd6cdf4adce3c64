SELECT id FROM inv WHERE amt>$1;
