"""What a migration does by itself: what it stalls, loses, opens, or needs of the rows."""
