out_of_reach:
- function:blog.tidy
also_found:
  trigger:blog.pins.fill_teaser:
    effect: breaks
    because: It runs blog.fill_teaser, which breaks.
  trigger:blog.posts.index_post:
    effect: breaks
    because: tsvector_update_trigger is given the old name as text.
  trigger:blog.posts.keep_copy:
    effect: breaks
    because: It runs blog.keep_copy, which breaks.
