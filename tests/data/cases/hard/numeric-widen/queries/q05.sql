UPDATE inv SET amt=amt+1;
