UPDATE p SET price=price*2;
