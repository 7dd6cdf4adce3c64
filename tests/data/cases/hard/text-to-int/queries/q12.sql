SELECT label FROM s JOIN o ON code=qty::text;
