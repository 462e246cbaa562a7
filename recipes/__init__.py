"""How each shipped model is trained. Run one with `python -m recipes.NAME`."""
