"""The synthetic kidney: `layout` places structures, `sketch` holds them, `painter` stains them."""
