"""Follow the values that only a wider type holds to the places that refuse them."""
