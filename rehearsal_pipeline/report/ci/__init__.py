"""What CI shows: a folder's result, and findings on the lines of a migration."""
