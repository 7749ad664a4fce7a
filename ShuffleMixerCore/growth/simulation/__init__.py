"""Made-up bleeds and their growth in real heads. Docs/growth.md gives the rules."""
