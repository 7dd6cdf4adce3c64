UPDATE p SET tags=array_append(tags,$1) WHERE id=1;
