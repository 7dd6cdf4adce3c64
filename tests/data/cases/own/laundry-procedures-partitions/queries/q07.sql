ANALYZE laundry.jobs (state);
