UPDATE p SET tags=array_remove(tags,$1);
