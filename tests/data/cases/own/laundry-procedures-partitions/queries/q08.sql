CREATE INDEX ON laundry.jobs (items) WHERE state = 'new';
