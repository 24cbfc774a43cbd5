"""How large the next log must be, and what exploring will cost."""
