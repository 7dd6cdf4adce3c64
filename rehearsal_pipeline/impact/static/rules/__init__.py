"""One file for each way in which the text of a statement can be affected."""
