SELECT body::jsonb->>'a' FROM d;
