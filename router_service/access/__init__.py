"""Who may connect, which addresses may be dialled, and how much may be in flight."""
