"""What the commands print: the verdict, what is wrong and what to do next, on one screen."""
