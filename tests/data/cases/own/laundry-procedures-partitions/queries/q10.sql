SELECT doc ->> 'items' FROM laundry.snapshot;
