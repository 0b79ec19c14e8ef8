"""How results look as text in a terminal."""
