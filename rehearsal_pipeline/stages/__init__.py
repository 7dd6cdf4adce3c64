"""One plain function per stage, and the gates between them."""
