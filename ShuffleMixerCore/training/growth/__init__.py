"""Training and scoring a growth model on pairs of a baseline and a follow-up."""
