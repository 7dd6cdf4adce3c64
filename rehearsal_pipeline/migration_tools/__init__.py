"""How migration tools lay out, order and send their files."""
