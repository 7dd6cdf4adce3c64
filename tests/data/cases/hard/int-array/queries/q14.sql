UPDATE p SET tags[1]='7' WHERE id=1;
