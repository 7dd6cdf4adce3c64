SELECT f.key, f.value FROM apiary.hives h, jsonb_each_text(to_jsonb(h)) f WHERE h.id = $1;
