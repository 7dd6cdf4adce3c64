SELECT substring(email from '@(.*[.]edu)$') FROM u;
