"""Synthetic nephrin fluorescence: `podocytes` grows the pattern, `microscope` images it."""
