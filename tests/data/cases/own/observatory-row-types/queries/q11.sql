SELECT doc #>> '{taken,mag}' FROM sky.night_docs;
