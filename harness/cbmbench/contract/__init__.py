"""What a method implements, and what it is handed."""
