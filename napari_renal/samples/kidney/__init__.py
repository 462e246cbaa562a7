"""The synthetic kidney: `layout` places structures, `anatomy` draws them, `painter` stains them."""
