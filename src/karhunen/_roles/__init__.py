"""What each column and row of a user's table is for, and every guess about that."""
