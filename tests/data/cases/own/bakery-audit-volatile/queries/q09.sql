SELECT doc ->> 'oven' FROM bakery.audit;
