"""How the command line's pictures and the panel both show a hematoma."""

BLOOD_COLOR = (230, 60, 60)
EXPANSION_COLOR = (255, 215, 60)
